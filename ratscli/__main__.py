from ratscli.cli import main

main(prog_name="rats")
