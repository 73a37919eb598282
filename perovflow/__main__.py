from perovflow.cli.main import main

main()
