from valtiming.cli import main

raise SystemExit(main())
