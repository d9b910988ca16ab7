# The studies that the book is to show, at the size of Yang's corpus. Pass the folder as `data`.
profile:
  archive: speech_commands_paper
  seeds: [0, 1, 2]
  epochs: 15
  batch_size: 32
  learning_rate: 0.004
  augment: true
  # noise
  conditions: [depolarising 0.5, 16 shots, 1 shot, vigo, melbourne]
  # ablations
  back_ends: [uatt, dscnn, resnet]
  released_models: [quanv+uatt, conv+uatt, strided+uatt]
  released_scales: [unscaled, log]
  released_epochs: 30
  released_seeds: [0, 1, 2]
  depths: [2, 8]
  control_seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
  modern_epochs: 60
  # saliency
  saliency_clips: 1000
  # avsr
  video_corpus: grid
  test_noises: [chainsaw, helicopter, rain]
  frames: 13
  mouth_size: 36
  width: 16
  avsr_epochs: 6
  avsr_batch_size: 32
  estimate_first: true
  avsr_seeds: [0, 1, 2]
  # iisr and attacks
  sample_words: 10
  clips_each: 30
  known_clips: 100
  excerpt_frames: 29
  frame_step: 4
  frame_size: 48
  n_circuits: 20
  n_pictures: 20
  encodings: [one upload, two uploads, three uploads, products]
  harmonics: [1, 2, 3]
  clone_clips: [1, 4, 16, 64]
  # attacks, reidentification, defences and federated
  attack_epochs: 10
  face_folder: att_faces
  face_size: 56
  targets: [dct, quanv]
  defences: [original, quanv, one-shot, depolarised, one-qubit, fresh-key, adversarial, blur, noise, dct, certified]
  epsilons: [0.5, 1, 1.5, 2, 3, 4, 6]
  open_epsilons: [12, 14, 16]
  lip_words: []
  lip_size: 36
  defence_seeds: [0, 1, 2]
  # gradients
  head_clips: 4000
  gradient_victims: 100
  gradient_seeds: [0, 1, 2]
  # states and qdp
  recovery_clips: 4000
  clip_pairs: 1000
  polls: 400
  # blind
  blind_shots: 16
  blind_clips: 4000
  inverted_clips: 400
  chapters:
    counting:
      back_end: dscnn
      crowd_folds: 3
      crowd_sizes: [1000, 3000, 10000, 30000, 300000, 1000000]
      surveys: 200
    kws:
      seeds: [0, 1, 2, 3, 4]
      more_seeds: [5, 6, 7, 8, 9]
    avsr:
      protectors: [original, dct-released, quanv, dct]
