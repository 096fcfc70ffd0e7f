"""Name the Python kernel in notebooks that name none, so that Jupyter opens them without asking."""

from fastcore.nbio import read_nb, write_nb
from nbdev.doclinks import nbglob

KERNEL = {"display_name": "python3", "language": "python", "name": "python3"}


def main() -> None:
    for path in nbglob():
        notebook = read_nb(path)
        if "kernelspec" not in notebook.metadata:
            notebook.metadata["kernelspec"] = KERNEL
            write_nb(notebook, path)


if __name__ == "__main__":
    main()
