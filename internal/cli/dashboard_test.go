package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/store/storeurl"
)

// useStoppedCluster points the command at a cluster whose one silo has left.
func useStoppedCluster(t *testing.T) {
	t.Helper()
	url := "sqlite:" + filepath.Join(t.TempDir(), "s.db")
	t.Setenv(storeVariable, url)
	db, err := storeurl.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	silo, err := granary.Start(t.Context(), granary.Config{Store: db})
	if err == nil {
		err = silo.Stop(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestDashboardServesUntilInterrupted(t *testing.T) {
	useStoppedCluster(t)
	for _, fixed := range []string{"", "0123456789abcdef"} {
		t.Setenv(tokenVariable, fixed+"\r\n")
		ctx, interrupt := context.WithCancel(t.Context())
		printed, stdout := io.Pipe()
		var stderr bytes.Buffer
		code := make(chan int, 1)
		go func() {
			defer stdout.Close()
			code <- Run(ctx, []string{"dashboard", "--read-only"}, nil, stdout, &stderr)
		}()
		line, err := bufio.NewReader(printed).ReadString('\n')
		if err != nil {
			t.Fatalf("it printed no address: %s", &stderr)
		}
		address, token, _ := strings.Cut(strings.TrimSpace(line), "#token=")
		if (token == "") == (fixed == "") {
			t.Errorf("with the token %q it printed %s", fixed, line)
		}

		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, address+"api/status", nil)
		request.Header.Set("Authorization", "Bearer "+cmp.Or(fixed, token))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		if response.Body.Close(); !bytes.Contains(body, []byte(`"readOnly":true`)) {
			t.Errorf("got %s: %s", response.Status, body)
		}
		if interrupt(); <-code != 0 {
			t.Errorf("an interrupt is a failure: %s", &stderr)
		}
	}
}

func TestDashboardMistakes(t *testing.T) {
	useStoppedCluster(t)
	for _, c := range []struct {
		args, token, want string
		code              int
	}{
		{"--listen :0", "", "--allow-plain-http", exitRefused},
		{"--listen 8700", "", "invalid --listen", exitUsage},
		{"--host https://ops.example.com", "", "invalid --host", exitUsage},
		{"--https-cert none.pem --https-key none.pem", "", "none.pem", exitUsage},
		{"", "short", "invalid $" + tokenVariable, exitUsage},
	} {
		t.Setenv(tokenVariable, c.token)
		closed, stdout := io.Pipe() // so that a dashboard which does start ends at once
		closed.Close()
		var stderr bytes.Buffer
		code := Run(t.Context(), strings.Fields("dashboard "+c.args), nil, stdout, &stderr)
		if code != c.code || !strings.Contains(stderr.String(), c.want) {
			t.Errorf("%q ended with %d: %s", c.args, code, &stderr)
		}
	}
}
