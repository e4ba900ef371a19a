"""What an author does to a study: freezing, amending, revealing, flagging and redacting."""
