JOURNAL = "journal.log"
