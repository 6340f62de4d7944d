"""The state machine's rules, in a file for each subject. `world` has what they share."""
