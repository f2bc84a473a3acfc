"""python -m decaf_lab, which is the command decaf-lab."""

from decaf_lab.cli import main

if __name__ == "__main__":
    main()
