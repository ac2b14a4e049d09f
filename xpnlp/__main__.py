from xpnlp.cli.main import main

main()
