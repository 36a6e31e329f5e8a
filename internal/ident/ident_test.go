package ident

import (
	"strings"
	"testing"
)

func TestOnlyCanonicalKeysPass(t *testing.T) {
	const id = "6ba7b810-9dad-11d1-80b4-00c04fd430c8"
	for kind, c := range map[KeyKind]struct{ good, bad []string }{
		StringKey:        {[]string{"", "\xff", strings.Repeat("k", 1024)}, []string{strings.Repeat("k", 1025)}},
		Int64Key:         {[]string{"0", "-7"}, []string{"", "007", "+7", "-0", "9223372036854775808"}},
		UUIDKey:          {[]string{id}, []string{strings.ToUpper(id), "{" + id + "}", id[1:]}},
		Int64CompoundKey: {[]string{"7+", "-7+a+b"}, []string{"7", "07+a", "+a"}},
		UUIDCompoundKey:  {[]string{id + "+"}, []string{id, id + "+" + strings.Repeat("k", 1025)}},
	} {
		for _, key := range c.good {
			if err := kind.Check(key); err != nil {
				t.Errorf("kind %d: %v", kind, err)
			}
		}
		for _, key := range c.bad {
			if kind.Check(key) == nil {
				t.Errorf("kind %d accepts %q", kind, key)
			}
		}
	}
}

func TestKeysStayText(t *testing.T) {
	for key, want := range map[string]string{
		"ada@example.com": "T/ada@example.com", "": `T/""`, "a b": `T/"a b"`, "\x1b[2J": `T/"\x1b[2J"`, "\xff\n": `T/"\xff\n"`,
	} {
		if got := (GrainID{"T", key}).String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSiloIDRoundTrip(t *testing.T) {
	for _, id := range []SiloID{{}, NewSiloID("[::1]:4100", 1<<47)} {
		if again, err := ParseSiloID(id.String()); err != nil || again != id {
			t.Errorf("%v became %v, %v", id, again, err)
		}
	}
	if _, err := ParseSiloID("localhost:4100"); err == nil {
		t.Error("an address passes for an ID")
	}
}
