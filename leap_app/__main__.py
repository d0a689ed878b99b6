from leap_app.cli import main

main()
