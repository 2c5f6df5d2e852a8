"""Registration on another computer, over TCP: both protocols, a server and a client."""
