package cli

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/store/sqlite"
)

func TestAClustersOwnCertificates(t *testing.T) {
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	public, private, err := ed25519.GenerateKey(nil)
	must(err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(err)
	dir := t.TempDir()
	cert, key, db := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), filepath.Join(dir, "s.db")
	must(os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	must(os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))

	s, err := sqlite.Open(t.Context(), db)
	must(err)
	defer s.Close()
	silo, err := granary.Start(t.Context(), granary.Config{
		Store: s, Logger: slog.New(slog.DiscardHandler),
		Certificates: func() (*tls.Certificate, *x509.CertPool, error) {
			parsed, err := x509.ParseCertificate(der)
			roots := x509.NewCertPool()
			roots.AddCert(parsed)
			return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, roots, err
		},
	})
	must(err)
	defer func() { must(silo.Stop(t.Context())) }()

	status := func(flags ...string) (int, string) {
		var out bytes.Buffer
		code := Run(t.Context(), append([]string{"status", "--json", "--store", "sqlite:" + db}, flags...), nil, &out, &out)
		return code, out.String()
	}
	if code, out := status("--tls-cert", cert, "--tls-key", key, "--tls-ca", cert); code != 0 || !strings.Contains(out, `"ready":true`) {
		t.Errorf("with certificates: %d, %s", code, out)
	}
	if code, out := status(); code == 0 || !strings.Contains(out, "Certificates") {
		t.Errorf("without certificates: %d, %s", code, out)
	}
	if code, out := status("--tls-cert", cert, "--tls-key", key, "--tls-ca", key); code != exitUsage || !strings.Contains(out, "holds no certificate") {
		t.Errorf("with a key for roots: %d, %s", code, out)
	}
}

func TestAPasswordThatWasCutShortIsHidden(t *testing.T) {
	url := "postgres://ada:" + strings.Repeat("secret", 100) + "@db/x"
	var out bytes.Buffer
	if Run(t.Context(), []string{url}, nil, &out, &out); strings.Contains(out.String(), "secret") || !strings.Contains(out.String(), "ada:***") {
		t.Errorf("it said %s", &out)
	}
}
