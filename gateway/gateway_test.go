package gateway_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/gateway"
	"github.com/granary/granary/granarytest"
	tg "github.com/granary/granary/internal/jsoncall/testgrains"
	"github.com/granary/granary/store/memory"
)

var quiet = slog.New(slog.DiscardHandler)

func anyone(*http.Request, gateway.Call) error { return nil }

func everything() gateway.Config {
	return gateway.Config{Authorize: anyone, Logger: quiet, Grains: []gateway.Exposed{
		gateway.Expose[tg.Probe](), gateway.Expose[tg.Numbered](), gateway.Expose[tg.Unique](),
		gateway.Expose[tg.NumberedPart](), gateway.Expose[tg.UniquePart](), gateway.Expose[tg.Unhosted]("Touch"),
	}}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func startSilo(t *testing.T, incoming ...granary.Filter) *granary.Silo {
	silo := must(granary.Start(t.Context(), granary.Config{Store: memory.New(), Grains: tg.Grains(), Incoming: incoming, Logger: quiet}))
	t.Cleanup(func() { must(0, silo.Stop(context.Background())) })
	return silo
}

// listen serves a gateway below /api of a ServeMux, which cleans paths.
func listen(t *testing.T, silo *granary.Silo, config gateway.Config) *httptest.Server {
	mux := http.NewServeMux()
	mux.Handle("/api/", http.StripPrefix("/api", must(gateway.New(silo, config))))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}

type answer struct {
	status int
	header http.Header
	body   string

	Outcome, Code, Message, Field string
	Is                            []string
}

func read(response *http.Response) (a answer) {
	body := must(io.ReadAll(response.Body))
	_ = json.Unmarshal(body, &a) // only a failure has these fields
	a.status, a.header, a.body = response.StatusCode, response.Header, strings.TrimSpace(string(body))
	return a
}

// send writes a request as it is, which an http.Client would not.
func send(server *httptest.Server, line, body string, headers ...string) answer {
	conn := must(net.Dial("tcp", server.Listener.Addr().String()))
	defer conn.Close()
	for name, value := range map[string]any{"Host": server.Listener.Addr(), "Content-Length": len(body)} {
		if !slices.ContainsFunc(headers, func(h string) bool { return strings.HasPrefix(h, name) }) {
			headers = append(headers, fmt.Sprint(name, ": ", value))
		}
	}
	must(fmt.Fprintf(conn, "%s HTTP/1.1\r\n%s\r\n\r\n%s", line, strings.Join(headers, "\r\n"), body))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	return read(response)
}

func post(h http.Handler, path, body string) answer {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
	response := w.Result()
	defer response.Body.Close()
	return read(response)
}

func TestKeysReachTheGrainThatGoReaches(t *testing.T) {
	silo := startSilo(t)
	server := listen(t, silo, everything())
	reaches := func(target string, grain tg.Keyed) {
		t.Helper()
		want := string(must(json.Marshal(append([]byte{}, must(grain.Identify(t.Context()))...))))
		if got := send(server, "POST /api/"+target, ""); got.body != want {
			t.Errorf("%s: got %d %s, want %s", target, got.status, got.body, want)
		}
	}
	id := granary.UUID{0: 0xab, 15: 1}
	for _, key := range []string{"a b", "a+b", "/", "a/b", "a//b/", "%2F", "%", "#", "?", ";", "&=", ".", "..", "../x", "\x00", "\xff", "", `"a"`, "é", "007"} {
		for _, grain := range []interface {
			tg.Keyed
			ID() granary.GrainID
		}{
			tg.GetProbe(silo, key),
			tg.GetNumbered(silo, -1<<53-1),
			tg.GetUnique(silo, id),
			tg.GetNumberedPart(silo, granary.Compound[int64]{ID: 1<<53 + 1, Ext: key}),
			tg.GetUniquePart(silo, granary.Compound[granary.UUID]{ID: id, Ext: key}),
		} {
			id := grain.ID()
			reaches(id.Type+"/Identify?key="+url.QueryEscape(id.Key), grain)
			if !slices.Contains([]string{"", ".", ".."}, id.Key) {
				reaches(id.Type+"/"+url.PathEscape(id.Key)+"/Identify", grain)
			}
		}
	}
	reaches("Probe/%2E%2E/Identify", tg.GetProbe(silo, ".."))
	reaches("Probe/é%2F{/Identify", tg.GetProbe(silo, "é/{"))

	for _, target := range []string{
		"Probe/%zz/Identify", "Probe/Identify?key=%zz", "Probe/Identify", "Probe/Identify?key=a&key=b", "Probe/Identify?key=a&b",
		"Probe/a/Identify?key=b", "Numbered/007/Identify", "Numbered/9223372036854775808/Identify", "NumberedPart/1/Identify",
		"Unique/" + strings.ToUpper(id.String()) + "/Identify", "Probe/" + strings.Repeat("k", 1025) + "/Identify",
	} {
		if got := send(server, "POST /api/"+target, ""); got.status != http.StatusBadRequest {
			t.Errorf("%.50s: got %d %s, want 400", target, got.status, got.body)
		}
	}
}

func TestOnlyWhatIsListedCanBeCalled(t *testing.T) {
	config := everything()
	config.Grains = []gateway.Exposed{gateway.Expose[tg.Probe]("Count"), gateway.Expose[tg.Unique]()}
	h := must(gateway.New(startSilo(t), config))
	for path, says := range map[string]string{
		"/Probe/k/Identify":        "choose from Count",
		"/Probe/k/count":           "did you mean Count?",
		"/Numbered/1/Identify":     "no grain type Numbered",
		"/Unique/k/granary:remind": "choose from Identify",
		"/Probe/a/b/Count":         "too many parts",
		"/":                        "openapi.json",
	} {
		if got := post(h, path, ""); got.status != http.StatusNotFound || !strings.Contains(got.Message, says) {
			t.Errorf("%s: got %d %s, want 404 and %q", path, got.status, got.body, says)
		}
	}
}

func TestNewNamesTheMistake(t *testing.T) {
	silo := startSilo(t)
	expose := func(e ...gateway.Exposed) func(*gateway.Config) { return func(c *gateway.Config) { c.Grains = e } }
	for says, change := range map[string]func(*gateway.Config){
		"Config.Authorize is nil":     func(c *gateway.Config) { c.Authorize = nil },
		"Config.MaxBodyBytes":         func(c *gateway.Config) { c.MaxBodyBytes = -1 },
		"Config.TrustedOrigins":       func(c *gateway.Config) { c.TrustedOrigins = []string{"example.com"} },
		"Config.Grains is empty":      expose(),
		"ProbeRef is not a grain":     expose(gateway.Expose[tg.ProbeRef]()),
		"did you mean Sum?":           expose(gateway.Expose[tg.Probe]("sum")),
		"lists Probe twice":           expose(gateway.Expose[tg.Probe](), gateway.Expose[tg.Probe]()),
		"field content is unexported": expose(gateway.Expose[tg.Unhosted]()),
	} {
		config := everything()
		change(&config)
		if _, err := gateway.New(silo, config); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
	if _, err := gateway.New((*granary.Silo)(nil), everything()); err == nil {
		t.Error("a nil silo was accepted")
	}
}

func TestRefusedRequestsRunNothing(t *testing.T) {
	silo, config := startSilo(t), everything()
	config.Authorize, config.MaxBodyBytes = gateway.LocalOnly, 100
	config.Hosts, config.TrustedOrigins = []string{"API.example.com"}, []string{"https://app.example.com"}
	server, ran := listen(t, silo, config), 0
	for _, tc := range []struct {
		status       int
		method, body string
		headers      []string
	}{
		{200, "POST", strings.Repeat(" ", 100), nil},
		{200, "POST", "", []string{"Host: localhost:1", "Sec-Fetch-Site: same-origin"}},
		{200, "POST", "", []string{"Host: [::1]:1"}},
		{200, "POST", "", []string{"Host: api.example.com:443"}},
		{200, "POST", "", []string{"Origin: https://app.example.com", "Sec-Fetch-Site: same-site"}},
		{403, "POST", "", []string{"Sec-Fetch-Site: cross-site"}},
		{403, "POST", "", []string{"Origin: https://other.example"}},
		{403, "POST", "", []string{"Host: rebound.example", "Origin: http://rebound.example", "Sec-Fetch-Site: same-origin"}},
		{403, "POST", "", []string{"X-Forwarded-For: 192.0.2.1"}},
		{405, "GET", "", nil},
		{405, "OPTIONS", "", nil},
		{400, "POST", "", []string{"Content-Encoding: gzip"}},
		{413, "POST", strings.Repeat(" ", 101), nil},
		{413, "POST", "65\r\n" + strings.Repeat(" ", 101) + "\r\n0\r\n\r\n", []string{"Content-Length: 0", "Transfer-Encoding: chunked"}},
	} {
		if got := send(server, tc.method+" /api/Probe/k/Count", tc.body, tc.headers...); got.status != tc.status {
			t.Errorf("%s %v: got %d %s, want %d", tc.method, tc.headers, got.status, got.body, tc.status)
		}
		if tc.status == http.StatusOK {
			ran++
		}
	}
	if got := must(tg.GetProbe(silo, "k").Count(t.Context())) - 1; got != ran {
		t.Errorf("%d calls ran, want %d", got, ran)
	}
	// A recorded request says that it comes from another machine.
	if got := post(must(gateway.New(silo, config)), "/Probe/k/Count", ""); got.status != http.StatusForbidden {
		t.Errorf("from afar: got %d %s", got.status, got.body)
	}
}

func TestAuthorize(t *testing.T) {
	silo, config := startSilo(t), everything()
	config.Authorize = func(r *http.Request, call gateway.Call) error {
		if err := gateway.BearerToken("sesame\n")(r, call); err != nil {
			return err
		}
		if call != (gateway.Call{Grain: granary.GrainID{Type: "Probe", Key: "a/b"}, Method: "Identify", ReadOnly: true}) {
			return errors.New(tg.Secret)
		}
		return nil
	}
	server := listen(t, silo, config)
	for _, tc := range []struct {
		status      int
		line, token string
	}{
		{200, "POST /api/Probe/a%2Fb/Identify", "bearer  sesame"},
		{403, "POST /api/Probe/a%2Fb/Count", "Bearer sesame"},
		{401, "POST /api/Probe/a%2Fb/Count", "Bearer sesam"},
		{401, "POST /api/Nothing/a/Count", ""},
		{401, "GET /api/openapi.json", ""},
	} {
		if got := send(server, tc.line, "", "Authorization: "+tc.token); got.status != tc.status || strings.Contains(got.body, tg.Secret) {
			t.Errorf("%s with %q: got %d %s, want %d", tc.line, tc.token, got.status, got.body, tc.status)
		}
	}
	if count := must(tg.GetProbe(silo, "a/b").Count(t.Context())); count != 1 {
		t.Errorf("%d refused calls ran", count-1)
	}
	if gateway.BearerToken("")(&http.Request{Header: http.Header{"Authorization": {"Bearer "}}}, gateway.Call{}) == nil {
		t.Error("an empty token admits")
	}
}

func TestLeavingCancelsTheCall(t *testing.T) {
	began, ended := make(chan struct{}), make(chan error)
	server := listen(t, startSilo(t, func(ctx context.Context, _ granary.Call, next func(context.Context) error) error {
		close(began)
		err := next(ctx)
		ended <- err
		return err
	}), everything())
	conn, body := must(net.Dial("tcp", server.Listener.Addr().String())), `{"wait":"1h"}`
	must(fmt.Fprintf(conn, "POST /api/Probe/k/Nap HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body), body))
	<-began
	must(0, conn.Close())
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the method ended with %v", err)
	}
}

func TestStatusesTellTheOutcome(t *testing.T) {
	cluster := granarytest.Config{Grains: tg.Grains(), Configure: func(c *granary.Config) { c.Logger, c.Limits.GrainCalls = quiet, 1 }}
	granarytest.Run(t, cluster, func(t *testing.T, c *granarytest.Cluster) {
		var log bytes.Buffer
		config := everything()
		config.Logger = slog.New(slog.NewTextHandler(&log, nil))
		h := must(gateway.New(c.Connect(), config))
		check := checker(t, h)
		for _, tc := range []struct {
			path, body    string
			status        int
			outcome, says string
			hidesSecret   bool
		}{
			{"/Probe/k/Sum", `{"start":9007199254740993}`, 200, "", `"total":9007199254740993`, false},
			{"/Probe/k/Note", `{"wait":"0s"}`, 202, "", "", false},
			{"/Probe/k/Nap", `{"wait":"0s"}`, 204, "", "", false},
			{"/Probe/k/Sum", `{"start":true}`, 400, "not_run", `"field":"/start"`, false},
			{"/Probe/k/Fail", `{"how":"no"}`, 422, "failed", `"message":"no: refused","is":["testgrains.ErrRefused"]`, false},
			{"/Probe/k/Fail", `{"how":"nested call"}`, 422, "failed", "", true},
			{"/Probe/k/Fail", `{"how":"unexported"}`, 422, "failed", "RevealErrors", true},
			{"/Probe/k/Fail", `{"how":"file"}`, 422, "failed", "", true},
			{"/Probe/k/Fail", `{"how":"panic"}`, 500, "unknown", "", true},
			{"/Probe/k/Fail", `{"how":"nested panic"}`, 500, "unknown", "", true},
			{"/Probe/k/Echo", `{"value":{"touchy":"write"}}`, 500, "unknown", `"field":"/touchy"`, true},
			{"/Probe/k/Numbers", `{"finite":false}`, 500, "unknown", "NaN", false},
			{"/Probe/k/Echo", `{"value":{"touchy":"read"}}`, 503, "not_run", "", true},
			{"/Unhosted/k/Touch", "", 503, "not_run", "", false},
			{"/Probe/k/Hurry", "", 504, "unknown", "", false},
		} {
			time.Sleep(time.Second) // for the last call to end
			log.Reset()
			got := check(tc.path, tc.body)
			if got.status != tc.status || got.Outcome != tc.outcome || !strings.Contains(got.body, tc.says) {
				t.Errorf("%s %s: got %d %s", tc.path, tc.body, got.status, got.body)
			}
			if strings.Contains(got.body, tg.Secret) || strings.Contains(log.String(), tg.Secret) != tc.hidesSecret {
				t.Errorf("%s %s: sent %s and logged %s", tc.path, tc.body, got.body, &log)
			}
		}

		config.RevealErrors = true
		for how, shown := range map[string]bool{"unexported": true, "panic": false} {
			if got := post(must(gateway.New(c.Silo(0), config)), "/Probe/k/Fail", `{"how":"`+how+`"}`); strings.Contains(got.body, tg.Secret) != shown {
				t.Errorf("%s with RevealErrors: got %s", how, got.body)
			}
		}

		for range 3 {
			post(h, "/Probe/busy/Note", `{"wait":"5s"}`)
			time.Sleep(time.Second)
		}
		if got := check("/Probe/busy/Count", ""); got.status != http.StatusTooManyRequests || got.Outcome != "not_run" || got.header.Get("Retry-After") == "" {
			t.Errorf("overloaded: got %d %v %s", got.status, got.header, got.body)
		}
	})
}
