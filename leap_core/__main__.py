from leap_core.cli import main

main()
