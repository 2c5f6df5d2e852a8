"""`python -m twin` is the `twin` command."""

from twin.cli.app import main

if __name__ == "__main__":
    main()
