"""What any of Decaf's programs needs: errors, files, locks, logs, and documents in and out."""
