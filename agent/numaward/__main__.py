from numaward.cli.main import main

main()
