from stanal.cli import main

main()
