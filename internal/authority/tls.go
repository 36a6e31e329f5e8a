package authority

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// Own returns a configuration, for both ends of a connection, that uses the
// caller's certificates. It admits any peer whose certificate chains to the roots
// and allows both client and server authentication. Host names play no part.
//
// Every handshake calls credentials, so rotating them is a matter of returning
// new ones. It must be safe for concurrent use.
func Own(credentials func() (*tls.Certificate, *x509.CertPool, error)) *tls.Config {
	load := func() (*tls.Certificate, *x509.CertPool, error) {
		cert, roots, err := credentials()
		switch {
		case err != nil:
			return nil, nil, fmt.Errorf("loading this end's certificate: %w", err)
		case cert == nil || len(cert.Certificate) == 0:
			return nil, nil, errors.New("this end was given no certificate")
		case roots == nil: // It would stand for the system's, and admit the world.
			return nil, nil, errors.New("this end was given no root certificates")
		}
		return cert, roots, nil
	}
	certificate := func() (*tls.Certificate, error) {
		cert, _, err := load()
		return cert, err
	}
	return &tls.Config{
		MinVersion:           tls.VersionTLS13,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate() },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate() },

		// The built-in checks want a host name and fixed roots. VerifyConnection
		// replaces them, in both roles.
		InsecureSkipVerify: true,
		ClientAuth:         tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			_, roots, err := load()
			if err != nil {
				return err
			}
			return verify(state.PeerCertificates, roots)
		},
		// A resumed session would not prove that the peer still has its key.
		SessionTicketsDisabled: true,
	}
}

// bothRoles is what a member's certificate must allow: silos dial each other.
var bothRoles = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}

func verify(chain []*x509.Certificate, roots *x509.CertPool) error {
	if len(chain) == 0 {
		return errors.New("the peer has no certificate")
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	// One at a time, since Verify is content with any one of a list.
	for _, role := range bothRoles {
		options.KeyUsages = []x509.ExtKeyUsage{role}
		if _, err := chain[0].Verify(options); err != nil {
			return fmt.Errorf("the peer's certificate is not valid in this cluster: %w", err)
		}
	}
	return nil
}
