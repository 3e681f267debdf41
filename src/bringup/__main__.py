from bringup.cli.main import console

console()
