package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	markdownCodeBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	markdownCodeSpan  = regexp.MustCompile("`[^`\n]*`")
	markdownHeading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	markdownLink      = regexp.MustCompile(`(?:\]\(|<img src=")([^)"\s]+)`)
	sourcePath        = regexp.MustCompile("(?m)(?:`|(?:^| )\\./)((?:cmd|internal|test)/[\\w/.-]*\\w)")
	droppedFromAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	for _, page := range manualPages(t) {
		for _, link := range relativeLinks(t, page) {
			target, anchor := resolveLink(page, link)
			_, err := os.Stat(target)
			if assert.NoError(t, err, "%s links to %s", page, link) && anchor != "" {
				assert.Contains(t, headingAnchors(t, target), anchor, "%s links to %s", page, link)
			}
		}
	}
}

func TestEverySourcePathInTheManualExists(t *testing.T) {
	var paths, missing []string
	for _, page := range manualPages(t) {
		if filepath.Base(page) == "changelog.md" {
			continue // It also names what is gone.
		}
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, match := range sourcePath.FindAllStringSubmatch(string(text), -1) {
			paths = append(paths, match[1])
			if _, err := os.Stat(filepath.Join("..", match[1])); err != nil {
				missing = append(missing, page+": "+match[1])
			}
		}
	}
	assert.NotEmpty(t, paths)
	assert.Empty(t, missing)
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	var listed []string
	for _, link := range relativeLinks(t, "../README.md") {
		target, _ := resolveLink("../README.md", link)
		listed = append(listed, target)
	}
	assert.Subset(t, listed, pagesIn(t, "../docs"))
}

func manualPages(t *testing.T) []string {
	return append(append(pagesIn(t, "../docs"), pagesIn(t, "../runbooks")...), "../README.md")
}

func pagesIn(t *testing.T, folder string) []string {
	pages, err := filepath.Glob(filepath.Join(folder, "*.md"))
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	return pages
}

// proseOf returns a page without its code blocks, in which a comment would pass for a heading.
func proseOf(t *testing.T, page string) string {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	return markdownCodeBlock.ReplaceAllString(string(text), "")
}

func relativeLinks(t *testing.T, page string) []string {
	var links []string
	for _, match := range markdownLink.FindAllStringSubmatch(markdownCodeSpan.ReplaceAllString(proseOf(t, page), ""), -1) {
		if !strings.Contains(match[1], "://") {
			links = append(links, match[1])
		}
	}
	return links
}

func resolveLink(page, link string) (target, anchor string) {
	path, anchor, _ := strings.Cut(link, "#")
	if path == "" {
		return page, anchor
	}
	return filepath.Join(filepath.Dir(page), path), anchor
}

// headingAnchors returns the anchors that GitHub gives a page's headings. It numbers a heading that is repeated.
func headingAnchors(t *testing.T, page string) []string {
	var anchors []string
	seen := map[string]int{}
	for _, match := range markdownHeading.FindAllStringSubmatch(proseOf(t, page), -1) {
		name := strings.ReplaceAll(droppedFromAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		anchor := name
		if seen[name] > 0 {
			anchor = fmt.Sprintf("%s-%d", name, seen[name])
		}
		seen[name]++
		anchors = append(anchors, anchor)
	}
	return anchors
}
