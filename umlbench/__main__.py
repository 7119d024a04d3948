from umlbench.cli import run

run()
