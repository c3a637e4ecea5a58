package demo

import (
	"math"
	"math/rand/v2"
)

// The network has two inputs, two hidden layers and one output.
var layers = []int{2, 32, 32, 1}

const (
	batchSize    = 64
	learningRate = 0.005
)

// model is all that training needs in order to go on: the weights and Adam's moments.
type model struct {
	Step     int       `json:"step"`
	Weights  []float64 `json:"weights"`
	Mean     []float64 `json:"mean"`
	Variance []float64 `json:"variance"`
}

// newModel lays each neuron out as its input weights followed by its bias.
func newModel() *model {
	random, m := rand.New(rand.NewPCG(1, 0)), &model{}
	for i, width := range layers[1:] {
		for range width * (layers[i] + 1) {
			m.Weights = append(m.Weights, random.NormFloat64()/math.Sqrt(float64(layers[i])))
		}
	}
	m.Mean, m.Variance = make([]float64, len(m.Weights)), make([]float64, len(m.Weights))
	return m
}

// spiral draws a point from one of two intertwined spirals, and says which.
func spiral(random *rand.Rand) (point []float64, label float64) {
	label, along := float64(random.IntN(2)), 0.1+0.9*random.Float64()
	angle := 3*math.Pi*along + math.Pi*label
	return []float64{3*along*math.Cos(angle) + 0.1*random.NormFloat64(), 3*along*math.Sin(angle) + 0.1*random.NormFloat64()}, label
}

// forward returns every layer's activations. The last holds the probability of label 1.
func (m *model) forward(point []float64) [][]float64 {
	activations, weights := [][]float64{point}, m.Weights
	for i, width := range layers[1:] {
		in, out := activations[i], make([]float64, width)
		for neuron := range out {
			sum := weights[len(in)]
			for k, x := range in {
				sum += weights[k] * x
			}
			if out[neuron] = math.Tanh(sum); width == 1 {
				out[neuron] = 1 / (1 + math.Exp(-sum))
			}
			weights = weights[len(in)+1:]
		}
		activations = append(activations, out)
	}
	return activations
}

// backward adds one example's gradient of the cross-entropy.
func (m *model) backward(activations [][]float64, label float64, gradient []float64) {
	deltas, end := []float64{activations[len(layers)-1][0] - label}, len(m.Weights)
	for i := len(layers) - 2; i >= 0; i-- {
		in, below := activations[i], make([]float64, layers[i])
		end -= len(deltas) * (len(in) + 1)
		for neuron, delta := range deltas {
			at := end + neuron*(len(in)+1)
			gradient[at+len(in)] += delta
			for k, x := range in {
				gradient[at+k] += delta * x
				below[k] += delta * m.Weights[at+k] * (1 - x*x)
			}
		}
		deltas = below
	}
}

// learn takes one step of Adam. The batch depends on the step alone, so a resumed run sees the same data.
func (m *model) learn() {
	m.Step++
	random, gradient := rand.New(rand.NewPCG(2, uint64(m.Step))), make([]float64, len(m.Weights))
	for range batchSize {
		point, label := spiral(random)
		m.backward(m.forward(point), label, gradient)
	}
	const beta1, beta2, epsilon = 0.9, 0.999, 1e-8
	rate := learningRate * math.Sqrt(1-math.Pow(beta2, float64(m.Step))) / (1 - math.Pow(beta1, float64(m.Step)))
	for i, g := range gradient {
		g /= batchSize
		m.Mean[i] = beta1*m.Mean[i] + (1-beta1)*g
		m.Variance[i] = beta2*m.Variance[i] + (1-beta2)*g*g
		m.Weights[i] -= rate * m.Mean[i] / (math.Sqrt(m.Variance[i]) + epsilon)
	}
}

// evaluate scores the model on points that it has not been trained on.
func (m *model) evaluate() (loss, accuracy float64) {
	const points = 500
	random := rand.New(rand.NewPCG(3, 0))
	for range points {
		point, label := spiral(random)
		right := 1 - math.Abs(m.forward(point)[len(layers)-1][0]-label)
		if loss -= math.Log(right) / points; right > 0.5 {
			accuracy += 1.0 / points
		}
	}
	return loss, accuracy
}
