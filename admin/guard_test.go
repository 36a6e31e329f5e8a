package admin_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/admin"
	"github.com/granary/granary/store/memory"
)

const token = "0123456789abcdef"

type headers = map[string]string

type reply struct {
	status int
	header http.Header
	body   string
}

// ask sends "METHOD path" with the token, unless the headers replace it.
func ask(t *testing.T, client *http.Client, server *admin.Server, line string, with headers) reply {
	t.Helper()
	method, path, _ := strings.Cut(line, " /")
	request := must(http.NewRequestWithContext(t.Context(), method, server.String()+path, nil))(t)
	request.Header.Set("Authorization", "Bearer "+token)
	for name, value := range with {
		request.Header.Set(name, value)
	}
	request.Host = with["Host"]
	response, err := client.Do(request)
	check(t, err)
	defer response.Body.Close()
	return reply{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body))(t))}
}

func TestGuards(t *testing.T) {
	silo := startSilo(t, memory.New())
	check(t, GetCrate(silo, "").Pack(t.Context(), Contents{Label: "private"}))
	server := serve(t, silo, admin.Config{Token: token, Hosts: []string{" Ops.Example.com:443 "}})
	const read, act = "GET /api/states?type=Crate", "POST /api/deactivate?type=Crate&key=other"
	for name, c := range map[string]struct {
		line   string
		with   headers
		status int
	}{
		"read":                 {read, nil, 200},
		"act":                  {act, headers{"Granary-Action": "1", "Sec-Fetch-Site": "same-origin"}, 200},
		"page without a token": {"GET /", headers{"Authorization": ""}, 200},
		"no token":             {read, headers{"Authorization": ""}, 401},
		"part of the token":    {read, headers{"Authorization": "Bearer " + token[:15]}, 401},
		"token in the query":   {read + "&token=" + token, headers{"Authorization": ""}, 401},
		"act without a token":  {act, headers{"Authorization": "", "Granary-Action": "1"}, 401},
		"cross-site read":      {read, headers{"Sec-Fetch-Site": "cross-site"}, 403},
		"another port":         {read, headers{"Sec-Fetch-Site": "same-site"}, 403},
		"another origin":       {act, headers{"Granary-Action": "1", "Origin": "http://other.example"}, 403},
		"form":                 {act, nil, 403},
		"act by GET":           {"GET /api/drain?silo=x", nil, 405},
		"rebound read":         {read, headers{"Host": "other.example"}, 421},
		"rebound page":         {"GET /", headers{"Host": "localhost.other.example"}, 421},
		"listed host":          {read, headers{"Host": "OPS.example.com.:8700"}, 200},
		"localhost":            {read, headers{"Host": "localhost:1"}, 200},
		"IPv6":                 {read, headers{"Host": "[::1]:1"}, 200},
		"malformed escape":     {"GET /api/reminders?type=Crate&key=%zz", nil, 400},
		"no key":               {"GET /api/grain/states?type=Crate", nil, 400},
		"unclosed quote":       {"GET /api/grain/states?type=Crate&key=%22", nil, 400},
		"bad cursor":           {read + "&cursor=x", nil, 400},
		"bad age":              {"GET /api/stuck?olderThan=soon", nil, 400},
		"unknown type":         {"GET /api/states?type=Nonesuch", nil, 404},
		"folder":               {"GET /views/", nil, 404},
	} {
		t.Run(name, func(t *testing.T) {
			got := ask(t, http.DefaultClient, server, c.line, c.with)
			if got.status != c.status || got.status != http.StatusOK && strings.Contains(got.body, "private") {
				t.Errorf("got %d, want %d: %s", got.status, c.status, got.body)
			}
			for header, want := range (headers{"Content-Security-Policy": "default-src 'none'", "Referrer-Policy": "no-referrer", "Cache-Control": "no-store"}) {
				if !strings.Contains(got.header.Get(header), want) {
					t.Errorf("%s is %q", header, got.header.Get(header))
				}
			}
		})
	}
}

func TestPrefixStrippedEitherWay(t *testing.T) {
	handler := must(admin.Handler(connect(t, memory.New()), admin.Mount{Authorize: func(*http.Request) error { return nil }}))(t)
	for _, prefix := range []string{"/granary", "/granary/"} {
		for _, path := range []string{"", "?from=mail", "main.js", "api/types"} {
			got := httptest.NewRecorder()
			http.StripPrefix(prefix, handler).ServeHTTP(got, httptest.NewRequest(http.MethodGet, "http://localhost/granary/"+path, nil))
			if got.Code != http.StatusOK {
				t.Errorf("without %s, %q is answered with %d", prefix, path, got.Code)
			}
		}
	}
}

func TestReadOnly(t *testing.T) {
	silo := startSilo(t, memory.New())
	server := serve(t, silo, admin.Config{Token: token, ReadOnly: true})
	got := ask(t, http.DefaultClient, server, "POST /api/drain?silo="+url.QueryEscape(silo.ID().String()), headers{"Granary-Action": "1"})
	if got.status != http.StatusForbidden || !silo.Health(t.Context()).Ready {
		t.Errorf("got %+v", got)
	}
}

func TestDefaults(t *testing.T) {
	client := connect(t, memory.New())
	one, other := serve(t, client, admin.Config{}), serve(t, client, admin.Config{})
	address, secret, _ := strings.Cut(one.URL(), "#token=")
	if !strings.HasPrefix(address, "http://127.0.0.1:") || len(secret) < 26 || strings.Contains(other.URL(), secret) {
		t.Errorf("the addresses are %s and %s", one.URL(), other.URL())
	}
	if printed := fmt.Sprintf("%v %+v %#v", one, *one, one); strings.Contains(printed, secret) {
		t.Errorf("printing the server shows its token: %s", printed)
	}
}

func TestTLS(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	defer lender.Close()
	server := serve(t, connect(t, memory.New()), admin.Config{Token: token, TLS: &tls.Config{Certificates: lender.TLS.Certificates}})
	if got := ask(t, lender.Client(), server, "GET /api/types", nil); got.status != http.StatusOK || !strings.HasPrefix(server.URL(), "https://") {
		t.Errorf("%v answered %+v", server, got)
	}
}

// With no caller nothing can listen, whichever check fails to stop it.
func TestMistakes(t *testing.T) {
	var nobody *granary.Client
	for want, cfg := range map[string]admin.Config{
		"Config.Token: it has 6":    {Token: "secret"},
		"Config.Token: it may hold": {Token: "secret with some spaces"},
		"write host:port":           {Listen: "8700"},
		"is not a host name":        {Hosts: []string{"https://ops.example.com"}},
		"it has no certificate":     {TLS: &tls.Config{}},
		`":0" is not loopback`:      {Listen: ":0"},
		`"[::]:0" is not loopback`:  {Listen: "[::]:0"},
		"set TLS or AllowPlainHTTP": {Listen: "0.0.0.0:0"},
	} {
		if _, err := admin.Serve(nobody, cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := admin.Serve(nobody, admin.Config{Listen: ":0", AllowPlainHTTP: true}); err == nil || errors.Is(err, admin.ErrPlainHTTP) {
		t.Errorf("got %v, want only the caller refused", err)
	}
	if _, err := admin.Handler(connect(t, memory.New()), admin.Mount{}); err == nil {
		t.Error("a handler was made with no authorisation")
	}
}
