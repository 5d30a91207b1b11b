"""What each kind of log calls its columns, and how the odd ones become rows."""
