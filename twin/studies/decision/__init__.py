"""Today's design against a proposal: what a study tells the person who decides."""
