package workdir

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/laptop/shell"
)

// ownHome gives git a home with a global ignore file, and no other settings.
func ownHome(t *testing.T, ignored string) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	home := tree(t, map[string]string{".gitconfig": "[core]\nexcludesFile = ~/ignored\n[user]\nname = a\nemail = a@example.com", "ignored": ignored})
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", home)
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(home, ".gitconfig"))
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
}

func git(t *testing.T, dir string, commands ...string) {
	for _, command := range commands {
		output, err := gitCommand(shell.OfProcess(), dir, strings.Fields(command)...).CombinedOutput()
		require.NoError(t, err, string(output))
	}
}

func paths(listing *Listing) (names []string) {
	for _, file := range listing.Files {
		names = append(names, file.Path)
	}
	return names
}

func TestTrackedFilesGoAndIgnoredOnesStay(t *testing.T) {
	ownHome(t, "*.global")
	dir := tree(t, map[string]string{
		".gitignore": "models/\n*.log\n", ".mayflyignore": "unwanted\n!data.log", "a.global": "drop", ":odd*": "keep",
		"models/net.py": "keep", "models/weights": "drop", "models/deep/weights": "drop", "unwanted": "drop", ".env": "keep",
		"data.log/a": "keep", "data.log/b.global": "drop",
		"sub/.gitignore": "own\n!wanted.log", "sub/own": "drop", "sub/tracked.log": "keep", "sub/other.log": "drop", "sub/wanted.log": "keep",
	})
	require.NoError(t, os.Mkdir(filepath.Join(dir, "empty"), 0o755))
	git(t, filepath.Join(dir, "sub"), "init -q", "add tracked.log", "commit -qm first")
	git(t, dir, "init -q", "add -f models/net.py unwanted .env sub")
	t.Setenv("GIT_DIR", filepath.Join(dir, ".git")) // As in a hook.

	listing := scan(t, dir)
	assert.Equal(t, []string{
		".env", ".gitignore", ".mayflyignore", ":odd*", "data.log/a", "empty", "models/net.py", "sub/.gitignore", "sub/tracked.log", "sub/wanted.log",
	}, paths(listing))
	assert.Contains(t, listing.Omitted, Omission{Path: "models/weights", Reason: ".gitignore: models/"})
	assert.Empty(t, listing.Warnings)
}

func TestAnIgnoredWorkdirInALinkedWorktreeFollowsTheOtherRules(t *testing.T) {
	ownHome(t, "*.global")
	main := t.TempDir()
	linked := tree(t, map[string]string{
		".gitignore": "scratch/\n*.log", "a.local": "drop", "a": "keep",
		"scratch/run/a": "keep", "scratch/run/a.log": "drop", "scratch/run/a.local": "drop", "scratch/run/a.global": "drop",
	})
	git(t, main, "init -q", "commit -q --allow-empty -m first", "worktree add -q other")
	require.NoError(t, os.Rename(filepath.Join(main, "other/.git"), filepath.Join(linked, ".git")))
	require.NoError(t, os.MkdirAll(filepath.Join(main, ".git/info"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(main, ".git/info/exclude"), []byte("*.local"), 0o644))
	assert.Equal(t, 1, kept(t, linked))
	assert.Equal(t, 1, kept(t, filepath.Join(linked, "scratch/run")))
}

func TestRulesMeanTheSameWithoutGit(t *testing.T) {
	ownHome(t, "")
	files := map[string]string{
		".gitignore": "**/a/b\nc/**\n!c/d\n[!x]y\n\\#z\nspace\\ \ntrail  \n*.[[:digit:]]\n{e,f}\ng/**/h\n*rc\n@(i)\nm**n\n/o/*/p",
	}
	for name := range strings.SplitSeq("a/a/b,a/x/b,c/d,c/e,xy,zy,#z,space ,space,trail,q.1,q.a,e,{e,g/h,g/.1/2/h,.rc,i,@(i),mxn,m/n,o/p,o/q/p,o/q/r/p", ",") {
		files[name] = ""
	}
	dir := tree(t, files)
	without := paths(scan(t, dir))
	git(t, dir, "init -q")
	assert.Equal(t, paths(scan(t, dir)), without)
}

func TestASkyignoreTakesGitsPlaceOnlyWhenAsked(t *testing.T) {
	ownHome(t, "")
	dir := tree(t, map[string]string{".gitignore": "built", "built": "", "private": "", "a/b/c": "", "top": "", "a/top": "", ".env": ""})
	git(t, dir, "init -q", "add private")
	asSkyPilot := func() []string {
		listing, err := Scan(dir, Options{Env: shell.OfProcess(), SkyPilot: true})
		require.NoError(t, err)
		return paths(listing)
	}
	assert.NotContains(t, asSkyPilot(), "built")
	require.NoError(t, os.WriteFile(filepath.Join(dir, skyIgnore), []byte(" private\r\nb/c\n/top\n.*ignore"), 0o644))
	assert.Equal(t, []string{"a/top", "built"}, asSkyPilot())
	assert.NotContains(t, paths(scan(t, dir)), "built")
}

func TestUntrackedCredentialsStayAndAreNamed(t *testing.T) {
	const key = "-----BEGIN RSA " + "PRIVATE KEY-----\nmade-up\n"
	listing := scan(t, tree(t, map[string]string{
		".env": "", "a/.env.local": "", "a/deploy": key, "a/id_rsa": "", "a/prod.env": "HF_TOKEN=x", "sa.json": `{"type": "service_account"}`,
		".env.example": "", "b/.env/python": "", "b/id_rsa.pub": "", "b/quote.py": "k = '''\n" + key, "b/train.env": "MAX_TOKENS=5",
		"ca.pem": "-----BEGIN CERTIFICATE-----", "wanted/.env": "", ".mayflyignore": "!wanted/.env",
	}))
	var named []string
	for _, omission := range listing.Omitted {
		assert.True(t, omission.Credential)
		named = append(named, omission.Path)
	}
	assert.Equal(t, []string{".env", "a/.env.local", "a/deploy", "a/id_rsa", "a/prod.env", "sa.json"}, named)
}

func TestCredentialsAreKnownInOtherShapes(t *testing.T) {
	const key = "-----BEGIN " + "PRIVATE KEY-----\nmade-up\n-----END PRIVATE KEY-----\n"
	utf16 := func(text string) string { return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00" }
	listing := scan(t, tree(t, map[string]string{
		".env~": "", "#.env#": "", "id_rsa.bak": "", ".aws/credentials.old": "", "a.env~": "SMTP_PASS=x", "b.env": "DB=mysql://u:p@h/d",
		"c.env": utf16("API_KEY=x"), "key.json": utf16(`{"type": "authorized_user"}`), "noted": "# ours\n" + key + "# end", "titled": "Ours:\n" + key,
		"plain.env": "URL=http://h:80/a@b\n# TOKEN=x", "quote.py": "k = '''\n" + key + "'''",
	}))
	assert.Equal(t, []string{"plain.env", "quote.py"}, paths(listing))
}

func TestOnlyItsNameBringsACredentialBack(t *testing.T) {
	const key = `{"type": "service_account"}`
	listing := scan(t, tree(t, map[string]string{".mayflyignore": "*\n!*.json\n!**/b.json", "a.json": key, "b.json": key, "c.json": "{}"}))
	assert.Equal(t, []string{"b.json", "c.json"}, paths(listing))
	assert.True(t, slices.ContainsFunc(listing.Omitted, func(o Omission) bool { return o.Path == "a.json" && o.Credential }))
}

func TestLinksThatLeaveAreNamedAndNotFollowed(t *testing.T) {
	outer := tree(t, map[string]string{"common/config": "", "job/own": ""})
	dir := filepath.Join(outer, "job")
	for name, target := range map[string]string{
		"absolute": filepath.Join(dir, "own"), "chained": "up/config", "gone": "/absent/data", "later": "out/x", "up": "../common",
	} {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	listing := scan(t, dir)
	assert.Equal(t, []Link{{"chained", "up/config"}, {"gone", "/absent/data"}, {"up", "../common"}}, listing.OutsideLinks)
	assert.Equal(t, []string{"absolute", "chained", "gone", "later", "own", "up"}, paths(listing))
	assert.Equal(t, "own", listing.Files[0].target)
}
