"""Small parts that many messages and windows share: a form's inputs, and a call in one line."""
