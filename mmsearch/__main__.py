from mmsearch.cli.main import main

main()
