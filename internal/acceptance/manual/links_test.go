package manual

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	codeSpan    = regexp.MustCompile("`[^`]*`")
	heading     = regexp.MustCompile(`^#+ +(.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksResolve(t *testing.T) {
	for _, p := range readPages(t) {
		for i, line := range p.prose {
			for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
				if strings.Contains(match[1], "://") {
					continue
				}
				file, anchor, _ := strings.Cut(match[1], "#")
				target := filepath.Join(filepath.Dir(p.path), cmp.Or(file, filepath.Base(p.path)))
				if _, err := os.Stat(filepath.Join(root(t), target)); err != nil || !filepath.IsLocal(target) {
					t.Errorf("%s:%d: the repository has no %s", p.path, i+1, target)
				} else if anchor != "" && !readPage(t, target).anchors()[anchor] {
					t.Errorf("%s:%d: %s has no heading #%s", p.path, i+1, target, anchor)
				}
			}
		}
	}
}

// anchors names the page's headings as GitHub does.
func (p page) anchors() map[string]bool {
	anchors := map[string]bool{}
	for _, line := range p.prose {
		if match := heading.FindStringSubmatch(line); match != nil {
			name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
			anchor := name
			for n := 1; anchors[anchor]; n++ {
				anchor = fmt.Sprintf("%s-%d", name, n)
			}
			anchors[anchor] = true
		}
	}
	return anchors
}
