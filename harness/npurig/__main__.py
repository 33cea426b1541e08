from npurig.cli import main

main(prog_name="npurig")
