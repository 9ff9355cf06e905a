"""The simulator with parts that can be made to misbehave. Take `World` and `Scenario` from `world`."""
