package hostname

import "testing"

func TestOf(t *testing.T) {
	for given, want := range map[string]string{
		"":                      "",
		":8080":                 "",
		"Ops.Example.com.:8080": "ops.example.com",
		"localhost":             "localhost",
		"localhost:example.com": "localhost:example.com",
		"127.0.0.1:80":          "127.0.0.1",
		"[::1]:80":              "::1",
		"[::1]":                 "::1",
		"::1":                   "::1",
	} {
		if got := Of(given); got != want {
			t.Errorf("Of(%q) = %q, want %q", given, got, want)
		}
	}
}
