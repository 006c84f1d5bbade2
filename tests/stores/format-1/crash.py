import unstale

unstale.record("crash.started", True)
raise SystemExit(3)
