from stacker.cli import main

main()
