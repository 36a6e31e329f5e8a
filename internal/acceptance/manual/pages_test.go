package manual

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A page is a Markdown file, divided into prose and fenced blocks.
type page struct {
	path   string   // from the repository's root
	prose  []string // its lines, with those of blocks left empty
	blocks []block
}

type block struct {
	language, label string // the words after the opening fence
	above           string // the line before the opening fence
	line            int    // where the text starts
	text            string
}

func root(t *testing.T) string {
	t.Helper()
	dir, err := filepath.Abs("../../..")
	check(t, err)
	return dir
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return strings.ReplaceAll(string(text), "\r", "")
}

func readPages(t *testing.T) []page {
	t.Helper()
	var pages []page
	for _, dir := range []string{".", "docs"} {
		entries, err := os.ReadDir(filepath.Join(root(t), dir))
		check(t, err)
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) == ".md" {
				pages = append(pages, readPage(t, filepath.Join(dir, entry.Name())))
			}
		}
	}
	return pages
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	lines := strings.Split(read(t, root(t), path), "\n")
	p := page{path: filepath.ToSlash(path), prose: make([]string, len(lines))}
	var open *block
	for i, line := range lines {
		info, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			open = &block{line: i + 2, above: lines[max(i-1, 0)]}
			open.language, open.label, _ = strings.Cut(strings.TrimSpace(info), " ")
		case fence:
			p.blocks, open = append(p.blocks, *open), nil
		case open != nil:
			open.text += line + "\n"
		default:
			p.prose[i] = line
		}
	}
	if open != nil {
		t.Fatalf("%s:%d: the block never ends", path, open.line)
	}
	return p
}
