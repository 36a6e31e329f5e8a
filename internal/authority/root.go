package authority

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"
)

// A root is one generation of the cluster's authority.
type root struct {
	cert *x509.Certificate
	key  ed25519.PrivateKey
}

func newRoot(cluster string, now time.Time) (root, error) {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return root{}, err
	}
	template := &x509.Certificate{
		// A unique subject leads a verifier straight to the right generation.
		Subject:   pkix.Name{CommonName: "Granary authority", Organization: []string{cluster}, SerialNumber: rand.Text()},
		NotBefore: now.Add(-maxSkew),
		NotAfter:  now.Add(rootLifetime),
		KeyUsage:  x509.KeyUsageCertSign,

		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return root{}, err
	}
	cert, err := x509.ParseCertificate(der)
	return root{cert, key}, err
}

func (r root) age(now time.Time) time.Duration { return now.Sub(r.cert.NotBefore.Add(maxSkew)) }

// canSign reports whether the root is valid now, and outlasts what it would sign.
func (r root) canSign(now time.Time) bool {
	return !now.Before(r.cert.NotBefore) && now.Add(certLifetime).Before(r.cert.NotAfter)
}

// chooseSigner returns the newest root that has settled, or else the oldest that
// can sign. Roots are in the order in which they were added.
func chooseSigner(roots []root, now time.Time) (signer root, ok bool) {
	for _, r := range roots {
		if r.canSign(now) && (!ok || r.age(now) >= rootSettling) {
			signer, ok = r, true
		}
	}
	return signer, ok
}

// issue returns a certificate for a new key, which never leaves this process.
func (r root) issue(cluster string, now time.Time) (*tls.Certificate, error) {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "Granary member", Organization: []string{cluster}},
		NotBefore:   now.Add(-maxSkew),
		NotAfter:    now.Add(certLifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: bothRoles,
	}, r.cert, public, r.key)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nil
}
