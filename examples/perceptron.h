// A two-layer perceptron, and one step of training it on all ranks. Each rank takes its part of the
// samples, and the gradients of one layer travel while the next layer's are computed.
#pragma once

#include <gloo_rocm/gloo_rocm.h>

#include <array>
#include <cmath>
#include <cstddef>
#include <fstream>
#include <random>
#include <span>
#include <vector>

inline constexpr int kSamples = 64;
inline constexpr int kHidden = 8;
inline constexpr int kSteps = 200;
inline constexpr float kLearningRate = 0.2F;

using Vector = std::vector<float>;
using Batch = std::vector<Vector>;

inline Vector random_vector(std::size_t count, std::mt19937& generator) {
  std::uniform_real_distribution<float> uniform(-1, 1);
  Vector values(count);
  for (float& value : values) value = uniform(generator);
  return values;
}

// output = tanh(weights * input + biases)
class Layer {
 public:
  Layer(std::size_t inputs, std::size_t outputs, std::mt19937& generator)
      : weights_(random_vector(outputs * inputs, generator)),
        biases_(random_vector(outputs, generator)) {}

  std::array<gloo_rocm::Buffer, 2> parameters() {
    return {std::span(weights_), std::span(biases_)};
  }
  std::array<gloo_rocm::Buffer, 2> gradients() {
    return {std::span(d_weights_), std::span(d_biases_)};
  }

  const Batch& forward(const Batch& inputs) {
    inputs_ = inputs;
    outputs_.assign(inputs.size(), biases_);
    for (std::size_t sample = 0; sample < inputs.size(); ++sample) {
      auto weight = weights_.begin();
      for (float& output : outputs_[sample]) {
        for (const float input : inputs[sample]) output += *weight++ * input;
        output = std::tanh(output);
      }
    }
    return outputs_;
  }

  // From the loss's slope in each output, sets gradients() and returns its slope in each input.
  Batch backward(const Batch& d_outputs) {
    const std::size_t width = weights_.size() / biases_.size();
    Batch d_inputs(inputs_.size(), Vector(width));
    d_weights_.assign(weights_.size(), 0);
    d_biases_.assign(biases_.size(), 0);
    for (std::size_t sample = 0; sample < inputs_.size(); ++sample) {
      for (std::size_t row = 0; row < biases_.size(); ++row) {
        const float output = outputs_[sample][row];
        const float slope = d_outputs[sample][row] * (1 - (output * output));
        d_biases_[row] += slope;
        for (std::size_t column = 0; column < width; ++column) {
          d_weights_[(row * width) + column] += slope * inputs_[sample][column];
          d_inputs[sample][column] += slope * weights_[(row * width) + column];
        }
      }
    }
    return d_inputs;
  }

  void descend() {
    for (std::size_t i = 0; i < weights_.size(); ++i) weights_[i] -= kLearningRate * d_weights_[i];
    for (std::size_t i = 0; i < biases_.size(); ++i) biases_[i] -= kLearningRate * d_biases_[i];
  }

  void save(std::ostream& file) const {
    for (const float weight : weights_) file << weight << '\n';
    for (const float bias : biases_) file << bias << '\n';
  }

 private:
  Vector weights_, biases_;
  Vector d_weights_, d_biases_;
  Batch inputs_, outputs_;
};

using Model = std::vector<Layer>;

inline Model random_model(int seed) {
  std::mt19937 generator(seed);
  return {Layer(2, kHidden, generator), Layer(kHidden, 1, generator)};
}

inline void save(const Model& model, const char* path) {
  std::ofstream file(path);
  for (const Layer& layer : model) layer.save(file);
  if (!file.flush()) throw gloo_rocm::Error("cannot write the weights");
}

// Every rank draws the same points, and keeps its part of them.
inline Batch own_samples(const gloo_rocm::Communicator& comm) {
  std::mt19937 generator(42);  // NOLINT(bugprone-random-generator-seed)
  Batch samples;
  for (int i = 0; i < kSamples; ++i) {
    const Vector point = random_vector(2, generator);
    if (i % comm.size() == comm.rank()) samples.push_back(point);
  }
  return samples;
}

// One step towards f(x, y) = x * y. Returns the mean squared error over all ranks' samples.
// If it throws, the weights are as they were.
inline float train(gloo_rocm::Communicator& comm, Model& model, const Batch& samples) {
  Batch values = samples;
  for (Layer& layer : model) values = layer.forward(values);

  float loss = 0;
  Batch slopes;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const float error = values[i][0] - (samples[i][0] * samples[i][1]);
    loss += error * error / kSamples;
    slopes.push_back({2 * error / kSamples});
  }

  // A layer's gradients are one bucket, which is summed while the backward pass goes on.
  std::vector<gloo_rocm::Work> buckets;
  for (auto layer = model.rbegin(); layer != model.rend(); ++layer) {
    slopes = layer->backward(slopes);
    buckets.push_back(comm.async().allreduce_fused(layer->gradients()));
  }
  comm.allreduce(std::span(&loss, 1));
  for (const gloo_rocm::Work& bucket : buckets) bucket.wait();

  for (Layer& layer : model) layer.descend();
  return loss;
}
