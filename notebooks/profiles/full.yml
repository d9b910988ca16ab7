# The papers' corpora, model sizes and schedules. Pass their folder as `data`.
profile:
  archive: speech_commands_v0.01
  seeds: [0, 1, 2, 3, 4]
  # Yang's released code: raw magnitudes, and Nesterov SGD with no augmentation.
  scale: unscaled
  optimizer: sgd
  epochs: 30
  batch_size: 16
  learning_rate: 0.02
  augment: false
  # noise
  conditions: [depolarising 0.5, 1024 shots, 16 shots, 1 shot, vigo, melbourne]
  # ablations
  back_ends: [uatt, dscnn, resnet]
  released_models: [quanv+uatt, conv+uatt, strided+uatt]
  released_scales: [unscaled, log]
  released_epochs: 30
  released_seeds: [0, 1, 2, 3, 4]
  depths: [2, 4, 8]
  control_seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
  modern_models: [bcresnet, quanv+bcresnet]
  modern_epochs: 60
  # saliency
  saliency_clips: 2000
  # avsr: Wang's corpus and test noises, with the usual sizes and schedule for LRW.
  video_corpus: lrw
  test_noises: [babble, buccaneer1, destroyerengine]
  avsr_seeds: [0, 1, 2]
  frames: 29
  mouth_size: 96
  width: 64
  avsr_epochs: 80
  avsr_batch_size: 32
  avsr_learning_rate: 0.0003
  estimate_first: true
  # iisr and attacks
  sample_words: 10
  clips_each: 30
  known_clips: 300
  excerpt_frames: 29
  frame_step: 1
  frame_size: 96
  n_circuits: 20
  n_pictures: 200
  encodings: [one upload, two uploads, three uploads, products]
  harmonics: [1, 2, 3]
  clone_clips: [1, 4, 16, 64, 256]
  # attacks, reidentification, defences and federated
  attack_epochs: 30
  face_folder: att_faces
  face_size: 56
  targets: [dct-released, dct, quanv]
  defences: [original, quanv, one-shot, depolarised, one-qubit, fresh-key, adversarial, blur, noise, dct, certified]
  defence_seeds: [0, 1, 2]
  epsilons: [0.5, 1, 1.5, 2, 3, 4, 6]
  open_epsilons: [12, 14, 16]
  lip_words: [about, because, children, europe, government, minister, money, people, weather, world]
  lip_size: 36
  # gradients
  head_clips: 10000
  gradient_victims: 300
  gradient_seeds: [0, 1, 2, 3, 4]
  # states and qdp
  recovery_clips: 20000
  clip_pairs: 4000
  polls: 2000
  # blind
  blind_shots: 16
  blind_clips: 100000
  inverted_clips: 2000
  chapters:
    counting:
      back_end: dscnn
      crowd_folds: 5
      crowd_sizes: [1000, 3000, 10000, 30000, 300000, 1000000]
      surveys: 500
      batch_size: 32
      learning_rate: 0.004
      augment: true
    avsr:
      mixed_precision: true
