from snitch_backend.cli import main

raise SystemExit(main())
