from bayesrun.cli.main import main

raise SystemExit(main())
