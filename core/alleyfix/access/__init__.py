"""Who may call what: the certificate, tokens and join links."""
