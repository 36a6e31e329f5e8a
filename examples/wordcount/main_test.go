package main

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return dir
}

func wantOutput(t *testing.T, dir, want string) (notes string, err error) {
	t.Helper()
	var out, stderr strings.Builder
	err = run(t.Context(), dir, &out, &stderr)
	if out.String() != want {
		t.Errorf("got\n%.300s\nwant\n%.300s", out.String(), want)
	}
	return stderr.String(), err
}

var plainWord = regexp.MustCompile(`[A-Za-z]+`)

func TestAgreesWithAPlainCountOfRealFiles(t *testing.T) {
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	check(t, err)
	dir, counts := filepath.Join(strings.TrimSpace(string(root)), "src", "text"), map[string]int{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(filepath.Join(dir, path))
		for _, word := range plainWord.FindAllString(string(text), -1) {
			counts[strings.ToLower(word)]++
		}
		return err
	}))
	words := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(words, func(a, b string) int { return counts[b] - counts[a] })
	var want strings.Builder
	for _, word := range words[:10] {
		fmt.Fprintln(&want, counts[word], word)
	}
	_, err = wantOutput(t, dir, want.String())
	check(t, err)
}

func TestOutput(t *testing.T) {
	long := strings.Repeat("x", 3*chunkSize)
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"empty folder": {nil, ""},
		"no words":     {map[string]string{"a": "", "b": "12 + 3"}, ""},
		"few words":    {map[string]string{"a": "To be", "sub/.b": "or not to BE"}, "2 be\n2 to\n1 not\n1 or\n"},
		"ties":         {map[string]string{"a": "z l k j i h g f e d c b a z"}, "2 z\n1 a\n1 b\n1 c\n1 d\n1 e\n1 f\n1 g\n1 h\n1 i\n"},
		"binary":       {map[string]string{"a": "\x00ab\xffab\xe2ab\u212aab\u00e9"}, "4 ab\n"},
		"one line":     {map[string]string{"a": strings.Repeat("border ", 50_000)}, "50000 border\n"},
		"long word": {
			map[string]string{"a": long + " a " + strings.ToUpper(long)},
			fmt.Sprintf("2 %s...%x\n1 a\n", long[:chunkSize], sha256.Sum256([]byte(long))),
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := wantOutput(t, tree(t, c.files), c.want)
			check(t, err)
		})
	}
}

func TestOnlyADirectoryIsAccepted(t *testing.T) {
	dir := tree(t, map[string]string{"file": "word"})
	for _, path := range []string{"", filepath.Join(dir, "file"), filepath.Join(dir, "missing")} {
		if _, err := wantOutput(t, path, ""); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("%q", path)) {
			t.Errorf("%q: got error %v, want one that names it", path, err)
		}
	}
}

// A wordList is a sink that lists the words that it is given.
type wordList []string

func (l *wordList) chunk(text []byte) {
	*l = append(*l, strings.FieldsFunc(string(text), notLetter)...)
}
func (l *wordList) longWord(standIn string) { *l = append(*l, standIn) }

func TestSplitKeepsEveryWordWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	lengths := []int{1, 7, chunkSize / 2, chunkSize - 2, chunkSize - 1, chunkSize, chunkSize + 1, 2 * chunkSize}
	gaps := []string{" ", "\n\n", "\xe2", "\x80", "é"}
	for round := range 20 {
		var text strings.Builder
		var got, want wordList
		for i := range 5 {
			if i > 0 {
				text.WriteString(gaps[random.IntN(len(gaps))])
			}
			word := strings.Repeat("w", lengths[random.IntN(len(lengths))])
			text.WriteString(word)
			if len(word) >= chunkSize {
				word = fmt.Sprintf("%s...%x", word[:chunkSize], sha256.Sum256([]byte(word)))
			}
			want = append(want, word)
		}
		check(t, split(bufio.NewReaderSize(strings.NewReader(text.String()), chunkSize), &got))
		if !slices.Equal(got, want) {
			t.Fatalf("round %d: got %d words that differ from the %d of the text", round, len(got), len(want))
		}
	}
}
