package dashboard

import (
	"strings"

	"golang.org/x/text/unicode/norm"
)

// plainLetters has the letters whose marks Unicode does not take apart, as people type them without.
var plainLetters = strings.NewReplacer("ø", "o", "ł", "l", "đ", "d", "ð", "d", "ħ", "h", "ı", "i", "ß", "ss", "æ", "ae", "œ", "oe", "ς", "σ")

// searchable drops case and accents, so that "societe" finds "Société", however that is encoded.
func searchable(text string) string {
	return plainLetters.Replace(strings.Map(func(r rune) rune {
		// The marks of other scripts, such as Devanagari's vowels, tell words apart.
		if isAccent := r >= '\u0300' && r <= '\u036f'; isAccent {
			return -1
		}
		return r
	}, strings.ToLower(norm.NFKD.String(text))))
}
