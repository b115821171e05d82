from mesh_cli.commands.main import main

main()
