"""``python -m hepmva`` is the ``hepmva`` command."""

from hepmva.cli import main

if __name__ == "__main__":
    main()
