"""What a user lists in settings. Thin: the work is done by `RobotsCrawl`."""
