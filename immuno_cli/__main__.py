from immuno_cli.cli.main import main

main()
