from scblock.cli import main

main(prog_name="scblock")
