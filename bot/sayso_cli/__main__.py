"""`python -m sayso_cli`: the same as `sayso`."""

from sayso_cli.main import main

if __name__ == "__main__":
    main()
