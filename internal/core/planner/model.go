// Package planner answers which GPU, which mix of capacity, and whether to rent or buy. It calls no cloud.
package planner

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"mayfly.dev/mayfly/internal/core/plaintext"
)

// Model is the part of a transformer's shape that its memory follows from.
type Model struct {
	Parameters float64 `json:"parameters"`
	Layers     int     `json:"layers"`
	// KVWidth is how many keys, and as many values, one layer caches for a token.
	KVWidth int `json:"kv_width"`
}

// Guess gives a model the usual shape for its size: 128 times as wide as it is deep, with eight KV heads of 128.
func Guess(parameters float64) Model {
	layers := max(int(math.Round(math.Cbrt(parameters/(12*128*128)))), 1)
	return Model{Parameters: parameters, Layers: layers, KVWidth: 128 * min(layers, 8)}
}

// config is Hugging Face's config.json, with the names of the Llama and GPT-2 families.
type config struct {
	Text *config `json:"text_config"`

	Type         string `json:"model_type"`
	Activation   string `json:"hidden_act"`
	Vocabulary   int    `json:"vocab_size"`
	Tied         *bool  `json:"tie_word_embeddings"`
	Hidden       int    `json:"hidden_size"`
	Layers       int    `json:"num_hidden_layers"`
	Heads        int    `json:"num_attention_heads"`
	KVHeads      int    `json:"num_key_value_heads"`
	HeadSize     int    `json:"head_dim"`
	Intermediate int    `json:"intermediate_size"`

	// Falcon has one KV head, or with its newer layout a few.
	MultiQuery    bool `json:"multi_query"`
	NewFalcon     bool `json:"new_decoder_architecture"`
	FalconKVHeads int  `json:"num_kv_heads"`
	// Latent attention, as in DeepSeek, caches one compressed vector for keys and values both.
	LatentRank int `json:"kv_lora_rank"`
	RopeSize   int `json:"qk_rope_head_dim"`

	GPT2Hidden int `json:"n_embd"`
	GPT2Layers int `json:"n_layer"`
	GPT2Heads  int `json:"n_head"`

	LocalExperts  int `json:"num_local_experts"`
	Experts       int `json:"num_experts"`
	RoutedExperts int `json:"n_routed_experts"`
	ExpertSize    int `json:"moe_intermediate_size"`
}

// maxConfigBytes keeps a model's weights, named by mistake, from being read whole.
const maxConfigBytes = 16 << 20

// ReadConfig counts the parameters of a decoder from its config.json. It leaves out biases, and any vision tower.
func ReadConfig(source io.Reader) (Model, error) {
	var c config
	data, err := io.ReadAll(io.LimitReader(source, maxConfigBytes))
	if err == nil {
		err = json.NewDecoder(bytes.NewReader(plaintext.Decode(data))).Decode(&c)
	}
	if err != nil {
		if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
			return Model{}, fmt.Errorf("its %s is a %s, which is not understood; give --parameters instead", mistyped.Field, mistyped.Value)
		}
		return Model{}, fmt.Errorf("it is not a model's config.json: %w", err)
	}
	if c.Text != nil {
		c = *c.Text
	}
	hidden, layers, heads := cmp.Or(c.Hidden, c.GPT2Hidden), cmp.Or(c.Layers, c.GPT2Layers), cmp.Or(c.Heads, c.GPT2Heads)
	if min(hidden, layers, heads, c.Vocabulary) <= 0 || min(c.KVHeads, c.FalconKVHeads, c.LatentRank, c.RopeSize, c.HeadSize, c.Intermediate) < 0 {
		return Model{}, errors.New("it needs hidden_size, num_hidden_layers, num_attention_heads and vocab_size, all above zero; or give --parameters instead")
	}
	if c.NewFalcon {
		c.KVHeads = c.FalconKVHeads
	} else if c.MultiQuery {
		c.KVHeads = 1
	}
	headSize := cmp.Or(c.HeadSize, hidden/heads)
	m := Model{Layers: layers, KVWidth: cmp.Or(c.KVHeads, heads) * headSize}

	// These count vectors of the hidden size.
	attention, matrices, inner := 2*(heads*headSize+m.KVWidth), 2, cmp.Or(c.Intermediate, 4*hidden)
	if c.Activation == "silu" || strings.HasPrefix(c.Type, "gemma") {
		matrices = 3
	}
	feedForward := matrices * inner
	if experts := cmp.Or(c.LocalExperts, c.Experts, c.RoutedExperts); experts > 1 {
		feedForward = experts * (matrices*cmp.Or(c.ExpertSize, inner) + 1)
	}
	embeddings := c.Vocabulary
	if c.Tied != nil && !*c.Tied {
		embeddings *= 2
	}
	const norms = 2
	m.Parameters = float64(hidden) * (float64(layers)*float64(attention+feedForward+norms) + float64(embeddings+1))
	if c.LatentRank > 0 {
		m.KVWidth = (c.LatentRank + c.RopeSize + 1) / 2
	}
	return m, nil
}
