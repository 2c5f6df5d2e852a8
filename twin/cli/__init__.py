"""The `twin` command. Each command imports the product in its body, so `--help` is quick."""
