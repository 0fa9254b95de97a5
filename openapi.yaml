openapi: 3.1.0
info:
  title: fleet-rlm
  summary: Missions, verdicts, answers and chat. docs/api.md is the guide.
  version: '1'
paths:
  /api/v1/missions:
    post:
      tags:
      - missions
      summary: Start Mission
      description: It runs in the background. The same request with the same id gives the same mission; another gives 409.
      operationId: start_mission
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/StartMission'
      responses:
        '202':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Mission'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
    get:
      tags:
      - missions
      summary: List Missions
      description: Newest first.
      operationId: list_missions
      parameters:
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          maximum: 200
          minimum: 1
          default: 50
          title: Limit
      - name: after
        in: query
        required: false
        schema:
          anyOf:
          - type: string
            maxLength: 64
            pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          - type: 'null'
          description: The `next` of the page before.
          title: After
        description: The `next` of the page before.
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/MissionPage'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}:
    get:
      tags:
      - missions
      summary: Get Mission
      operationId: get_mission
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Mission'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/cancel:
    post:
      tags:
      - missions
      summary: Cancel Mission
      description: For good. What has landed stays.
      operationId: cancel_mission
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Mission'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/resume:
    post:
      tags:
      - missions
      summary: Resume Mission
      operationId: resume_mission
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      requestBody:
        content:
          application/json:
            schema:
              anyOf:
              - $ref: '#/components/schemas/Resume'
              - type: 'null'
              title: Body
      responses:
        '202':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Mission'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/sync:
    post:
      tags:
      - missions
      summary: Sync Mission
      description: Brings the branch up to date with its base, in the background. A running mission gives 409.
      operationId: sync_mission
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      requestBody:
        content:
          application/json:
            schema:
              anyOf:
              - $ref: '#/components/schemas/Sync'
              - type: 'null'
              title: Body
      responses:
        '202':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Mission'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/base:
    get:
      tags:
      - missions
      summary: Get Base Status
      description: How far the branch that the mission began on has moved, and what a merge would conflict in.
      operationId: get_base_status
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/BaseStatus'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/answer:
    post:
      tags:
      - missions
      summary: Answer Question
      description: The mission then goes on.
      operationId: answer_question
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Reply-Input'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Mission'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/steer:
    post:
      tags:
      - missions
      summary: Steer Mission
      description: Each worker that it concerns reads it at its next step, or when it starts.
      operationId: steer_mission
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Steer'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Mission'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/amend:
    post:
      tags:
      - missions
      summary: Amend Mission
      description: Adds features, or rewords those that have not landed. The mission then goes on, even if it had ended.
      operationId: amend_mission
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Amend'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Mission'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/retry:
    post:
      tags:
      - missions
      summary: Retry Feature
      operationId: retry_feature
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Retry'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Mission'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/skip:
    post:
      tags:
      - missions
      summary: Skip Feature
      operationId: skip_feature
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Skip'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Mission'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/events:
    get:
      tags:
      - missions
      summary: Stream Events
      description: Server-sent events whose ids rise by one. It stays open while the mission waits, and ends with it.
      operationId: stream_events
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      - name: after
        in: query
        required: false
        schema:
          type: integer
          maximum: 9007199254740991
          minimum: 0
          default: 0
          title: After
      - name: follow
        in: query
        required: false
        schema:
          type: boolean
          description: false ends the stream after the events so far.
          default: true
          title: Follow
        description: false ends the stream after the events so far.
      - name: Last-Event-ID
        in: header
        required: false
        schema:
          type: integer
          maximum: 9007199254740991
          minimum: 0
          default: 0
          title: Last-Event-Id
      responses:
        '200':
          description: Successful Response
          content:
            text/event-stream:
              schema:
                type: object
                properties:
                  id:
                    type: string
                  data:
                    type: string
                    contentMediaType: application/json
                    contentSchema:
                      $ref: '#/components/schemas/Event'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/handoffs:
    get:
      tags:
      - missions
      summary: List Handoffs
      description: Of every attempt that ended with one, with its verdict.
      operationId: list_handoffs
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Handoffs'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/report:
    get:
      tags:
      - missions
      summary: Get Report
      description: 'For a pull request: what is open, what landed, the evidence and the cost.'
      operationId: get_report
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Report'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/diff:
    get:
      tags:
      - missions
      summary: Get Diff
      description: All that has landed, or one feature's change, whether or not that has.
      operationId: get_diff
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      - name: feature
        in: query
        required: false
        schema:
          anyOf:
          - type: string
            maxLength: 2000
            pattern: ^[^\x00-\x1f]+$
          - type: 'null'
          title: Feature
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Diff'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/diagnostics:
    get:
      tags:
      - missions
      summary: Get Diagnostics
      description: What each worker was sent, and what each of its steps got back.
      operationId: get_diagnostics
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      - name: feature
        in: query
        required: false
        schema:
          anyOf:
          - type: string
            maxLength: 2000
            pattern: ^[^\x00-\x1f]+$
          - type: 'null'
          title: Feature
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Transcript'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/bundle:
    get:
      tags:
      - missions
      summary: Get Bundle
      description: The branch, for `git fetch FILE fleet/ID:fleet/ID`.
      operationId: get_bundle
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      - name: thin
        in: query
        required: false
        schema:
          type: boolean
          description: Only what follows the base.
          default: false
          title: Thin
        description: Only what follows the base.
      responses:
        '200':
          description: Successful Response
          content:
            application/x-git-bundle:
              schema:
                type: string
                format: binary
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/issue-missions:
    post:
      tags:
      - missions
      summary: Start From Issue
      description: Starts a mission that resolves an issue. It runs in the background, and is listed among the other missions.
      operationId: start_from_issue
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/StartFromIssue'
        required: true
      responses:
        '202':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Mission'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/missions/{id}/pull-request:
    post:
      tags:
      - missions
      summary: Open Pull Request
      description: Pushes the branch, and opens its pull request or updates the one that is open. It uses the server's token.
      operationId: open_pull_request
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      requestBody:
        content:
          application/json:
            schema:
              anyOf:
              - $ref: '#/components/schemas/OpenPullRequest'
              - type: 'null'
              title: Body
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/PullRequest'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/chats:
    get:
      tags:
      - chats
      summary: List Chats
      description: The last to be used first.
      operationId: list_chats
      parameters:
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          maximum: 200
          minimum: 1
          default: 50
          title: Limit
      - name: after
        in: query
        required: false
        schema:
          anyOf:
          - type: string
            maxLength: 64
            pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          - type: 'null'
          description: The `next` of the page before.
          title: After
        description: The `next` of the page before.
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ChatPage'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/chats/{id}:
    get:
      tags:
      - chats
      summary: Get Chat
      operationId: get_chat
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Chat'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
    delete:
      tags:
      - chats
      summary: Delete Chat
      description: With its edits that have not landed.
      operationId: delete_chat
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      responses:
        '204':
          description: Successful Response
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/chats/{id}/diff:
    get:
      tags:
      - chats
      summary: Get Chat Diff
      description: The edits that have not landed.
      operationId: get_chat_diff
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Diff'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/chats/{id}/diagnostics:
    get:
      tags:
      - chats
      summary: Get Chat Diagnostics
      description: What each model call was sent, the tools that it was offered, and what came back.
      operationId: get_chat_diagnostics
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          maxLength: 64
          pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          title: Id
      - name: limit
        in: query
        required: false
        schema:
          type: integer
          maximum: 200
          minimum: 1
          default: 50
          title: Limit
      - name: after
        in: query
        required: false
        schema:
          type: integer
          maximum: 9007199254740991
          minimum: 0
          default: 0
          title: After
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Diagnostics'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/health:
    get:
      tags:
      - workshop
      summary: Get Health
      description: It reads the database, and calls no model.
      operationId: get_health
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/settings:
    get:
      tags:
      - workshop
      summary: Get Settings
      description: Those of docs/settings.md, with every secret masked, and the server's `root`.
      operationId: get_settings
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                additionalProperties: true
                type: object
                title: Response Get Settings
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/skills:
    get:
      tags:
      - workshop
      summary: List Skills
      operationId: list_skills
      parameters:
      - name: repo_url
        in: query
        required: false
        schema:
          anyOf:
          - type: string
            maxLength: 2000
            pattern: ^[^\x00-\x1f-][^\x00-\x1f]*$
            description: A git URL, or a path under the server's root.
          - type: 'null'
          title: Repo Url
      - name: repo_ref
        in: query
        required: false
        schema:
          type: string
          maxLength: 250
          pattern: ^[^\x00-\x1f-][^\x00-\x1f]*$
          description: A branch, tag or commit.
          default: HEAD
          title: Repo Ref
        description: A branch, tag or commit.
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Skills'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/verify:
    post:
      tags:
      - workshop
      summary: Verify
      description: It answers when the verdict is there, and stops if the client leaves.
      operationId: verify
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Verify'
        required: true
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Verdict'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/ask:
    post:
      tags:
      - workshop
      summary: Ask
      description: It answers when the model has, and stops if the client leaves.
      operationId: ask
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Ask'
        required: true
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Answer'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/volumes:
    get:
      tags:
      - workshop
      summary: List Volumes
      operationId: list_volumes
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Volumes'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/volumes/{name}/files:
    get:
      tags:
      - workshop
      summary: List Volume Files
      operationId: list_volume_files
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          maxLength: 2000
          pattern: ^[^\x00-\x1f]+$
          title: Name
      - name: path
        in: query
        required: false
        schema:
          type: string
          maxLength: 2000
          pattern: ^[^\x00-\x1f]*$
          default: ''
          title: Path
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Files'
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
  /api/v1/volumes/{name}/content:
    get:
      tags:
      - workshop
      summary: Read Volume File
      description: Always as a download, so that no browser runs what a worker wrote.
      operationId: read_volume_file
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          maxLength: 2000
          pattern: ^[^\x00-\x1f]+$
          title: Name
      - name: path
        in: query
        required: true
        schema:
          type: string
          maxLength: 4000
          pattern: ^[^\x00]+$
          title: Path
      responses:
        '200':
          description: Successful Response
          content:
            application/octet-stream:
              schema:
                type: string
                format: binary
        '400':
          $ref: '#/components/responses/400'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '409':
          $ref: '#/components/responses/409'
        '413':
          $ref: '#/components/responses/413'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
components:
  schemas:
    AddedCase:
      properties:
        name:
          type: string
          title: Name
          description: As the test runner names it.
        verifies:
          type: string
          title: Verifies
          default: ''
      additionalProperties: true
      type: object
      required:
      - name
      - verifies
      title: AddedCase
    AddedFile:
      properties:
        file:
          type: string
          title: File
        cases:
          items:
            $ref: '#/components/schemas/AddedCase'
          type: array
          title: Cases
          default: []
      additionalProperties: true
      type: object
      required:
      - file
      - cases
      title: AddedFile
    Amend:
      properties:
        features:
          anyOf:
          - items:
              $ref: '#/components/schemas/FeatureSpec'
            type: array
            maxItems: 10000
            minItems: 1
          - type: 'null'
          title: Features
          description: A new id is added, and a known one is reworded.
        task:
          anyOf:
          - type: string
            maxLength: 20000
            minLength: 1
          - type: 'null'
          title: Task
          description: One new feature in words, in place of `features`.
      additionalProperties: false
      type: object
      title: Amend
    Answer:
      properties:
        answer:
          type: string
          title: Answer
        citations:
          items:
            $ref: '#/components/schemas/Citation'
          type: array
          title: Citations
        warnings:
          items:
            type: string
          type: array
          title: Warnings
          default: []
        usage:
          $ref: '#/components/schemas/Usage'
          default:
            input_tokens: 0
            output_tokens: 0
      type: object
      required:
      - answer
      - citations
      - warnings
      - usage
      title: Answer
    Ask:
      properties:
        question:
          type: string
          maxLength: 20000
          minLength: 1
          title: Question
        paths:
          items:
            type: string
            maxLength: 2000
            pattern: ^[^\x00-\x1f]+$
          type: array
          maxItems: 100
          minItems: 1
          title: Paths
          description: Files or folders under the server's root, or URLs on hosts that it allows.
        max_steps:
          type: integer
          maximum: 200.0
          minimum: 1.0
          title: Max Steps
          default: 20
        max_tokens:
          anyOf:
          - type: integer
            maximum: 9007199254740991.0
            minimum: 1.0
          - type: 'null'
          title: Max Tokens
        max_cost:
          anyOf:
          - type: number
            maximum: 1000000000.0
            exclusiveMinimum: 0.0
          - type: 'null'
          title: Max Cost
      additionalProperties: false
      type: object
      required:
      - question
      - paths
      title: Ask
    AttemptRecord:
      properties:
        number:
          type: integer
          title: Number
        start:
          type: string
          title: Start
        usage:
          $ref: '#/components/schemas/Usage'
        seconds:
          type: number
          title: Seconds
        instructions:
          type: string
          title: Instructions
        assignment:
          type: string
          title: Assignment
        steps:
          items:
            $ref: '#/components/schemas/StepRecord'
          type: array
          title: Steps
        result:
          anyOf:
          - type: string
          - type: 'null'
          title: Result
        reason:
          anyOf:
          - type: string
          - type: 'null'
          title: Reason
        handoff:
          anyOf:
          - $ref: '#/components/schemas/Handoff'
          - type: 'null'
        verdict:
          anyOf:
          - $ref: '#/components/schemas/Verdict'
          - type: 'null'
        opinion:
          anyOf:
          - $ref: '#/components/schemas/Opinion'
          - type: 'null'
      type: object
      required:
      - number
      - start
      - usage
      - seconds
      - instructions
      - assignment
      - steps
      - result
      - reason
      - handoff
      - verdict
      - opinion
      title: AttemptRecord
    BaseStatus:
      properties:
        branch:
          anyOf:
          - type: string
          - type: 'null'
          title: Branch
        behind:
          type: integer
          title: Behind
          default: 0
        conflicts:
          items:
            type: string
          type: array
          title: Conflicts
          default: []
        is_merged:
          type: boolean
          title: Is Merged
          default: false
      type: object
      required:
      - branch
      - behind
      - conflicts
      - is_merged
      title: BaseStatus
      description: How a mission's branch stands to the branch that it began on.
    CancelFrame:
      additionalProperties: false
      description: Stops the turn or the verifier, or drops the call that the turn waits for.
      properties:
        id:
          anyOf:
          - maxLength: 200
            type: string
          - type: 'null'
          default: null
          description: Comes back as `frame_id` if the frame is refused.
          title: Id
        type:
          const: cancel
          title: Type
          type: string
      required:
      - type
      title: CancelFrame
      type: object
    Chat:
      properties:
        id:
          type: string
          title: Id
        title:
          type: string
          title: Title
          default: ''
        status:
          type: string
          enum:
          - idle
          - running
          - waiting
          title: Status
          default: idle
        repo:
          type: string
          format: path
          title: Repo
        url:
          anyOf:
          - type: string
          - type: 'null'
          title: Url
        base:
          type: string
          title: Base
        branch:
          type: string
          title: Branch
        sandbox:
          type: string
          title: Sandbox
        model:
          anyOf:
          - type: string
          - type: 'null'
          title: Model
        api_base:
          anyOf:
          - type: string
          - type: 'null'
          title: Api Base
        context_paths:
          items:
            type: string
            format: path
          type: array
          title: Context Paths
          default: []
        batch_concurrency:
          anyOf:
          - type: integer
          - type: 'null'
          title: Batch Concurrency
        tools:
          items:
            $ref: '#/components/schemas/ClientTool'
          type: array
          title: Tools
          default: []
        pending_tool_call_id:
          anyOf:
          - type: string
          - type: 'null'
          title: Pending Tool Call Id
        pending_tool_call:
          anyOf:
          - $ref: '#/components/schemas/ToolCall'
          - type: 'null'
        usage:
          $ref: '#/components/schemas/Usage'
          default:
            input_tokens: 0
            output_tokens: 0
        created_at:
          type: string
          format: date-time
          title: Created At
        last_event:
          type: integer
          title: Last Event
          default: 0
      type: object
      required:
      - id
      - title
      - status
      - repo
      - url
      - base
      - branch
      - sandbox
      - model
      - api_base
      - context_paths
      - batch_concurrency
      - tools
      - pending_tool_call_id
      - pending_tool_call
      - usage
      - created_at
      - last_event
      title: Chat
    ChatEvent:
      properties:
        id:
          title: Id
          type: integer
        time:
          format: date-time
          title: Time
          type: string
        chat:
          title: Chat
          type: string
        data:
          discriminator:
            mapping:
              check: '#/components/schemas/Checking'
              landing: '#/components/schemas/Landing'
              message: '#/components/schemas/UserSaid'
              note: '#/components/schemas/Note'
              reply: '#/components/schemas/Replied'
              tool_call: '#/components/schemas/ToolCalled'
              tool_result: '#/components/schemas/ToolReturned'
              turn_ended: '#/components/schemas/TurnEnded'
              verdict: '#/components/schemas/Judged'
            propertyName: kind
          oneOf:
          - $ref: '#/components/schemas/UserSaid'
          - $ref: '#/components/schemas/TurnEnded'
          - $ref: '#/components/schemas/Landing'
          - $ref: '#/components/schemas/Note'
          - $ref: '#/components/schemas/Replied'
          - $ref: '#/components/schemas/ToolCalled'
          - $ref: '#/components/schemas/ToolReturned'
          - $ref: '#/components/schemas/Checking'
          - $ref: '#/components/schemas/Judged'
          title: Data
      required:
      - id
      - time
      - chat
      - data
      title: ChatEvent
      type: object
    ChatPage:
      properties:
        chats:
          items:
            $ref: '#/components/schemas/Chat'
          type: array
          title: Chats
        next:
          anyOf:
          - type: string
          - type: 'null'
          title: Next
          description: The `after` of the next page, if there is one.
      type: object
      required:
      - chats
      - next
      title: ChatPage
    Checking:
      description: The verifier or the set-up phase starts a command.
      properties:
        kind:
          const: check
          default: check
          title: Kind
          type: string
        what:
          title: What
          type: string
        command:
          title: Command
          type: string
      required:
      - kind
      - what
      - command
      title: Checking
      type: object
    Citation:
      properties:
        path:
          type: string
          title: Path
        quote:
          type: string
          title: Quote
        verified:
          type: boolean
          title: Verified
        line:
          anyOf:
          - type: integer
          - type: 'null'
          title: Line
        page:
          anyOf:
          - type: integer
          - type: 'null'
          title: Page
        paragraph:
          anyOf:
          - type: integer
          - type: 'null'
          title: Paragraph
      type: object
      required:
      - path
      - quote
      - verified
      - line
      - page
      - paragraph
      title: Citation
    ClaimedTests:
      properties:
        added:
          items:
            $ref: '#/components/schemas/AddedFile'
          type: array
          title: Added
          default: []
        changedOnPurpose:
          items:
            type: string
          type: array
          title: Changedonpurpose
          description: Names of existing tests that had to change or go.
          default: []
      additionalProperties: true
      type: object
      required:
      - added
      title: ClaimedTests
    ClientFrame:
      discriminator:
        mapping:
          cancel: '#/components/schemas/CancelFrame'
          land: '#/components/schemas/LandFrame'
          message: '#/components/schemas/MessageFrame'
          start: '#/components/schemas/StartFrame'
          tool_result: '#/components/schemas/ToolResultFrame'
          verify: '#/components/schemas/VerifyFrame'
        propertyName: type
      oneOf:
      - $ref: '#/components/schemas/StartFrame'
      - $ref: '#/components/schemas/MessageFrame'
      - $ref: '#/components/schemas/ToolResultFrame'
      - $ref: '#/components/schemas/VerifyFrame'
      - $ref: '#/components/schemas/LandFrame'
      - $ref: '#/components/schemas/CancelFrame'
      title: ClientFrame
    ClientTool:
      properties:
        name:
          type: string
          pattern: ^[A-Za-z][A-Za-z0-9_-]{0,63}$
          title: Name
        description:
          type: string
          maxLength: 4000
          title: Description
          default: ''
        parameters:
          additionalProperties: true
          type: object
          title: Parameters
          description: A JSON Schema of type object.
      type: object
      required:
      - name
      - description
      - parameters
      title: ClientTool
      description: A tool that the client runs. A call to it ends the turn until its result arrives.
    CommandRun:
      properties:
        command:
          type: string
          title: Command
          description: Exactly as it was run.
        exitCode:
          type: integer
          title: Exitcode
        observation:
          type: string
          title: Observation
          default: ''
      additionalProperties: true
      type: object
      required:
      - command
      - exitCode
      - observation
      title: CommandRun
    Decided:
      properties:
        kind:
          const: decision
          default: decision
          title: Kind
          type: string
        decision:
          $ref: '#/components/schemas/UserDecision'
      required:
      - kind
      - decision
      title: Decided
      type: object
    Decision:
      properties:
        item:
          type: string
          title: Item
          description: Its id.
        action:
          type: string
          enum:
          - build
          - dismiss
          - leave
          title: Action
        reason:
          type: string
          minLength: 1
          title: Reason
        features:
          items:
            $ref: '#/components/schemas/Proposal'
          type: array
          title: Features
          description: For build. They run in this order.
          default: []
      type: object
      required:
      - item
      - action
      - reason
      - features
      title: Decision
    DeltaFrame:
      description: More of the reply that is being written. It is not stored; the events that follow have the whole.
      properties:
        type:
          const: delta
          default: delta
          title: Type
          type: string
        text:
          title: Text
          type: string
        restart:
          description: Drop the text of earlier deltas.
          title: Restart
          type: boolean
      required:
      - type
      - text
      - restart
      title: DeltaFrame
      type: object
    Diagnostics:
      properties:
        exchanges:
          items:
            $ref: '#/components/schemas/Exchange'
          type: array
          title: Exchanges
        next:
          anyOf:
          - type: integer
          - type: 'null'
          title: Next
          description: The `after` of the next page, if there is one.
      type: object
      required:
      - exchanges
      - next
      title: Diagnostics
    Diff:
      properties:
        base:
          type: string
          title: Base
        patch:
          type: string
          title: Patch
          default: ''
        truncated:
          type: boolean
          title: Truncated
          default: false
      type: object
      required:
      - base
      - patch
      - truncated
      title: Diff
    DiscoveredIssue:
      properties:
        description:
          type: string
          title: Description
        severity:
          type: string
          title: Severity
          description: blocking, non_blocking or suggestion.
          default: non_blocking
        suggestedFix:
          type: string
          title: Suggestedfix
          default: ''
      additionalProperties: true
      type: object
      required:
      - description
      - severity
      - suggestedFix
      title: DiscoveredIssue
    Error:
      properties:
        error:
          type: string
          title: Error
          description: The cause and the fix.
        code:
          type: string
          title: Code
          description: Such as not_found or conflict. It follows from the status.
      type: object
      required:
      - error
      - code
      title: Error
    ErrorFrame:
      description: A frame was refused. The socket stays open.
      properties:
        error:
          description: The cause and the fix.
          title: Error
          type: string
        code:
          description: Such as not_found or conflict. It follows from the status.
          title: Code
          type: string
        type:
          const: error
          default: error
          title: Type
          type: string
        frame_id:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          title: Frame Id
      required:
      - error
      - code
      - type
      - frame_id
      title: ErrorFrame
      type: object
    Event:
      properties:
        id:
          title: Id
          type: integer
        time:
          format: date-time
          title: Time
          type: string
        mission:
          title: Mission
          type: string
        feature:
          anyOf:
          - type: string
          - type: 'null'
          title: Feature
        data:
          discriminator:
            mapping:
              check: '#/components/schemas/Checking'
              decision: '#/components/schemas/Decided'
              feature: '#/components/schemas/FeatureChanged'
              mission: '#/components/schemas/MissionChanged'
              note: '#/components/schemas/Note'
              reply: '#/components/schemas/Replied'
              tool_call: '#/components/schemas/ToolCalled'
              tool_result: '#/components/schemas/ToolReturned'
              verdict: '#/components/schemas/Judged'
            propertyName: kind
          oneOf:
          - $ref: '#/components/schemas/Note'
          - $ref: '#/components/schemas/MissionChanged'
          - $ref: '#/components/schemas/FeatureChanged'
          - $ref: '#/components/schemas/Replied'
          - $ref: '#/components/schemas/ToolCalled'
          - $ref: '#/components/schemas/ToolReturned'
          - $ref: '#/components/schemas/Checking'
          - $ref: '#/components/schemas/Judged'
          - $ref: '#/components/schemas/Decided'
          title: Data
      required:
      - id
      - time
      - mission
      - feature
      - data
      title: Event
      type: object
    EventFrame:
      properties:
        type:
          const: event
          default: event
          title: Type
          type: string
        event:
          $ref: '#/components/schemas/ChatEvent'
      required:
      - type
      - event
      title: EventFrame
      type: object
    Exchange:
      properties:
        step:
          type: integer
          title: Step
        model:
          type: string
          title: Model
        instructions:
          type: string
          title: Instructions
        tools:
          items:
            $ref: '#/components/schemas/OfferedTool'
          type: array
          title: Tools
        sent:
          items:
            $ref: '#/components/schemas/Sent'
          type: array
          title: Sent
        steps_shown:
          type: integer
          title: Steps Shown
        reply:
          anyOf:
          - $ref: '#/components/schemas/Reply-Output'
          - type: 'null'
        error:
          anyOf:
          - type: string
          - type: 'null'
          title: Error
        seconds:
          type: number
          title: Seconds
      type: object
      required:
      - step
      - model
      - instructions
      - tools
      - sent
      - steps_shown
      - reply
      - error
      - seconds
      title: Exchange
      description: One model call.
    Fault:
      properties:
        feature:
          type: string
          title: Feature
          description: The id of the feature that is at fault.
        problem:
          type: string
          minLength: 1
          title: Problem
          description: What is wrong, and what should happen instead.
        evidence:
          type: string
          minLength: 1
          title: Evidence
          description: The file and line, or a command and what it printed.
      type: object
      required:
      - feature
      - problem
      - evidence
      title: Fault
    FeatureChanged:
      properties:
        kind:
          const: feature
          default: feature
          title: Kind
          type: string
        status:
          enum:
          - pending
          - running
          - waiting
          - completed
          - failed
          - blocked
          - cancelled
          title: Status
          type: string
        attempt:
          title: Attempt
          type: integer
        commit:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          title: Commit
        reason:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          title: Reason
        merging:
          default: false
          title: Merging
          type: boolean
        machine:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          title: Machine
        role:
          anyOf:
          - enum:
            - reviewer
            - tester
            - steward
            - arbiter
            type: string
          - type: 'null'
          default: null
          title: Role
      required:
      - kind
      - status
      - attempt
      - commit
      - reason
      - merging
      - machine
      - role
      title: FeatureChanged
      type: object
    FeatureRecord:
      properties:
        id:
          type: string
          title: Id
        attempts:
          items:
            $ref: '#/components/schemas/AttemptRecord'
          type: array
          title: Attempts
      type: object
      required:
      - id
      - attempts
      title: FeatureRecord
    FeatureSpec:
      properties:
        id:
          anyOf:
          - type: string
          - type: integer
          title: Id
        description:
          anyOf:
          - type: string
          - items:
              type: string
            type: array
          title: Description
          description: What is to be built, whole in itself.
        skillName:
          anyOf:
          - type: string
          - type: 'null'
          title: Skillname
        preconditions:
          anyOf:
          - items:
              type: string
            type: array
          - type: string
          - type: 'null'
          title: Preconditions
        expectedBehavior:
          anyOf:
          - items:
              type: string
            type: array
          - type: string
          - type: 'null'
          title: Expectedbehavior
        verificationSteps:
          anyOf:
          - items:
              type: string
            type: array
          - type: string
          - type: 'null'
          title: Verificationsteps
        milestone:
          anyOf:
          - type: string
          - type: integer
          - type: 'null'
          title: Milestone
        fulfills:
          anyOf:
          - items:
              type: string
            type: array
          - type: string
          - type: 'null'
          title: Fulfills
        status:
          anyOf:
          - type: string
          - type: 'null'
          title: Status
        dependsOn:
          anyOf:
          - items:
              anyOf:
              - type: string
              - type: integer
            type: array
          - type: string
          - type: integer
          - type: 'null'
          title: Dependson
          description: '[] runs at once. Absent: after the one before it.'
        kind:
          anyOf:
          - type: string
            enum:
            - feature
            - refactor
            - any
          - type: 'null'
          title: Kind
          description: feature needs a test that fails without the change.
        mayChangeTests:
          anyOf:
          - items:
              type: string
            type: array
          - type: string
          - type: 'null'
          title: Maychangetests
          description: Paths or globs of existing tests that it may change.
        offLimits:
          anyOf:
          - items:
              type: string
            type: array
          - type: string
          - type: 'null'
          title: Offlimits
          description: Paths or globs that it may not touch.
        acceptance:
          anyOf:
          - items:
              type: string
            type: array
          - type: string
          - type: 'null'
          title: Acceptance
          description: Commands that the verifier runs and the worker is never shown.
        project:
          anyOf:
          - type: string
          - type: 'null'
          title: Project
          description: 'For refactor-run: a refactoring project made from this repository.'
        agent:
          anyOf:
          - type: string
          - type: 'null'
          title: Agent
          description: 'Who builds it: react, or an ACP agent that the server has.'
      additionalProperties: true
      type: object
      required:
      - id
      - description
      title: FeatureSpec
      description: A feature, as in features.json. Unknown fields are kept.
    FeatureState:
      properties:
        id:
          type: string
          title: Id
        status:
          type: string
          enum:
          - pending
          - running
          - waiting
          - completed
          - failed
          - blocked
          - cancelled
          title: Status
          default: pending
        attempts:
          type: integer
          title: Attempts
          default: 0
        commit:
          anyOf:
          - type: string
          - type: 'null'
          title: Commit
        handoff:
          anyOf:
          - $ref: '#/components/schemas/Handoff'
          - type: 'null'
        verdict:
          anyOf:
          - $ref: '#/components/schemas/Verdict'
          - type: 'null'
        reason:
          anyOf:
          - type: string
          - type: 'null'
          title: Reason
        unlanded:
          anyOf:
          - type: string
          - type: 'null'
          title: Unlanded
      type: object
      required:
      - id
      - status
      - attempts
      - commit
      - handoff
      - verdict
      - reason
      - unlanded
      title: FeatureState
    Files:
      properties:
        files:
          items:
            $ref: '#/components/schemas/VolumeFile'
          type: array
          title: Files
        more:
          type: boolean
          title: More
          description: There are more than 10,000. Name a folder.
      type: object
      required:
      - files
      - more
      title: Files
    Finding:
      properties:
        rule:
          type: string
          title: Rule
        severity:
          type: string
          enum:
          - reject
          - error
          - review
          - note
          title: Severity
        message:
          type: string
          title: Message
        evidence:
          type: string
          title: Evidence
          default: ''
        test:
          anyOf:
          - type: string
          - type: 'null'
          title: Test
        path:
          anyOf:
          - type: string
          - type: 'null'
          title: Path
        line:
          anyOf:
          - type: integer
          - type: 'null'
          title: Line
        gate:
          anyOf:
          - type: string
          - type: 'null'
          title: Gate
        command:
          anyOf:
          - type: string
          - type: 'null'
          title: Command
        tests:
          items:
            type: string
          type: array
          title: Tests
          default: []
      type: object
      required:
      - rule
      - severity
      - message
      - evidence
      - test
      - path
      - line
      - gate
      - command
      - tests
      title: Finding
    Handoff:
      properties:
        salientSummary:
          type: string
          minLength: 1
          title: Salientsummary
          description: What was done and how it was checked, in 1-4 sentences.
        whatWasImplemented:
          type: string
          title: Whatwasimplemented
          default: ''
        whatWasLeftUndone:
          type: string
          title: Whatwasleftundone
          description: Empty if nothing.
          default: ''
        verification:
          $ref: '#/components/schemas/Verification'
          default:
            commandsRun: []
            interactiveChecks: []
        tests:
          $ref: '#/components/schemas/ClaimedTests'
          default:
            added: []
        discoveredIssues:
          items:
            $ref: '#/components/schemas/DiscoveredIssue'
          type: array
          title: Discoveredissues
          description: Problems that were noticed outside this feature.
          default: []
        successState:
          type: string
          enum:
          - success
          - partial
          - failure
          title: Successstate
          description: Only success is verified and can land.
          default: success
        returnToOrchestrator:
          type: boolean
          title: Returntoorchestrator
          description: True if a person must decide before work can go on.
          default: false
        skillFeedback:
          anyOf:
          - type: string
          - additionalProperties: true
            type: object
          - type: 'null'
          title: Skillfeedback
          description: Where the procedure was wrong or unclear, if anywhere.
      additionalProperties: true
      type: object
      required:
      - salientSummary
      - whatWasImplemented
      - whatWasLeftUndone
      - verification
      - tests
      - discoveredIssues
      - successState
      - returnToOrchestrator
      - skillFeedback
      title: Handoff
    HandoffRecord:
      properties:
        feature:
          type: string
          title: Feature
        attempt:
          type: integer
          title: Attempt
        result:
          type: string
          title: Result
        handoff:
          $ref: '#/components/schemas/Handoff'
        verdict:
          anyOf:
          - $ref: '#/components/schemas/Verdict'
          - type: 'null'
      type: object
      required:
      - feature
      - attempt
      - result
      - handoff
      - verdict
      title: HandoffRecord
    Handoffs:
      properties:
        handoffs:
          items:
            $ref: '#/components/schemas/HandoffRecord'
          type: array
          title: Handoffs
      type: object
      required:
      - handoffs
      title: Handoffs
    Health:
      properties:
        status:
          type: string
          const: ok
          title: Status
        version:
          type: string
          title: Version
        missions_running:
          type: integer
          title: Missions Running
      type: object
      required:
      - status
      - version
      - missions_running
      title: Health
    InteractiveCheck:
      properties:
        action:
          type: string
          title: Action
        observed:
          type: string
          title: Observed
          default: ''
      additionalProperties: true
      type: object
      required:
      - action
      - observed
      title: InteractiveCheck
    Item:
      properties:
        id:
          type: string
          title: Id
        feature:
          anyOf:
          - type: string
          - type: 'null'
          title: Feature
        text:
          type: string
          title: Text
        kind:
          type: string
          enum:
          - assertion
          - step
          - issue
          - undone
          - failure
          title: Kind
      type: object
      required:
      - id
      - feature
      - text
      - kind
      title: Item
      description: Something for a tester to try, or for a steward to decide.
    Judged:
      properties:
        kind:
          const: verdict
          default: verdict
          title: Kind
          type: string
        verdict:
          $ref: '#/components/schemas/Verdict'
      required:
      - kind
      - verdict
      title: Judged
      type: object
    LandFrame:
      additionalProperties: false
      properties:
        id:
          anyOf:
          - maxLength: 200
            type: string
          - type: 'null'
          default: null
          description: Comes back as `frame_id` if the frame is refused.
          title: Id
        type:
          const: land
          title: Type
          type: string
        message:
          default: ''
          maxLength: 20000
          title: Message
          type: string
        accept:
          default: false
          description: Land on needs-review too.
          title: Accept
          type: boolean
        verdict_event:
          anyOf:
          - maximum: 9007199254740991
            minimum: 1
            type: integer
          - type: 'null'
          default: null
          description: 'With `accept`: the event whose verdict the user saw. Later edits or other findings do not land.'
          title: Verdict Event
      required:
      - type
      title: LandFrame
      type: object
    Landing:
      properties:
        kind:
          const: landing
          default: landing
          title: Kind
          type: string
        verdict:
          $ref: '#/components/schemas/Verdict'
        branch:
          title: Branch
          type: string
        commit:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          title: Commit
      required:
      - kind
      - verdict
      - branch
      - commit
      title: Landing
      type: object
    LimitChanges:
      properties:
        workers:
          anyOf:
          - type: integer
            maximum: 100.0
            minimum: 0.0
          - type: 'null'
          title: Workers
        attempts:
          anyOf:
          - type: integer
            maximum: 9007199254740991.0
            minimum: 1.0
          - type: 'null'
          title: Attempts
        max_steps:
          anyOf:
          - type: integer
            maximum: 9007199254740991.0
            minimum: 1.0
          - type: 'null'
          title: Max Steps
        attempt_tokens:
          anyOf:
          - type: integer
            maximum: 9007199254740991.0
            minimum: 1.0
          - type: 'null'
          title: Attempt Tokens
        attempt_cost:
          anyOf:
          - type: number
            maximum: 1000000000.0
            exclusiveMinimum: 0.0
          - type: 'null'
          title: Attempt Cost
        attempt_minutes:
          anyOf:
          - type: number
            maximum: 1000000000.0
            exclusiveMinimum: 0.0
          - type: 'null'
          title: Attempt Minutes
        max_total_steps:
          anyOf:
          - type: integer
            maximum: 9007199254740991.0
            minimum: 1.0
          - type: 'null'
          title: Max Total Steps
        max_tokens:
          anyOf:
          - type: integer
            maximum: 9007199254740991.0
            minimum: 1.0
          - type: 'null'
          title: Max Tokens
        max_cost:
          anyOf:
          - type: number
            maximum: 1000000000.0
            exclusiveMinimum: 0.0
          - type: 'null'
          title: Max Cost
        max_minutes:
          anyOf:
          - type: number
            maximum: 1000000000.0
            exclusiveMinimum: 0.0
          - type: 'null'
          title: Max Minutes
        review_rounds:
          anyOf:
          - type: integer
            maximum: 9007199254740991.0
            minimum: 0.0
          - type: 'null'
          title: Review Rounds
        max_added_features:
          anyOf:
          - type: integer
            maximum: 9007199254740991.0
            minimum: 0.0
          - type: 'null'
          title: Max Added Features
      additionalProperties: false
      type: object
      title: LimitChanges
      description: As the flags of `fleet-rlm run`.
    Limits:
      properties:
        workers:
          type: integer
          maximum: 100.0
          minimum: 0.0
          title: Workers
          default: 4
        attempts:
          type: integer
          minimum: 1.0
          title: Attempts
          default: 2
        max_steps:
          type: integer
          minimum: 1.0
          title: Max Steps
          default: 100
        attempt_tokens:
          anyOf:
          - type: integer
            minimum: 1.0
          - type: 'null'
          title: Attempt Tokens
        attempt_cost:
          anyOf:
          - type: number
            exclusiveMinimum: 0.0
          - type: 'null'
          title: Attempt Cost
        attempt_minutes:
          anyOf:
          - type: number
            exclusiveMinimum: 0.0
          - type: 'null'
          title: Attempt Minutes
        max_total_steps:
          anyOf:
          - type: integer
            minimum: 1.0
          - type: 'null'
          title: Max Total Steps
        max_tokens:
          anyOf:
          - type: integer
            minimum: 1.0
          - type: 'null'
          title: Max Tokens
        max_cost:
          anyOf:
          - type: number
            exclusiveMinimum: 0.0
          - type: 'null'
          title: Max Cost
        max_minutes:
          anyOf:
          - type: number
            exclusiveMinimum: 0.0
          - type: 'null'
          title: Max Minutes
        review_rounds:
          type: integer
          minimum: 0.0
          title: Review Rounds
          default: 2
        max_added_features:
          type: integer
          minimum: 0.0
          title: Max Added Features
          default: 10
      type: object
      required:
      - workers
      - attempts
      - max_steps
      - attempt_tokens
      - attempt_cost
      - attempt_minutes
      - max_total_steps
      - max_tokens
      - max_cost
      - max_minutes
      - review_rounds
      - max_added_features
      title: Limits
    MessageFrame:
      additionalProperties: false
      description: Begins a turn. During a turn, the agent reads it at its next step.
      properties:
        id:
          anyOf:
          - maxLength: 200
            type: string
          - type: 'null'
          default: null
          description: Comes back as `frame_id` if the frame is refused.
          title: Id
        context_paths:
          anyOf:
          - description: Files or folders under the server's root, or URLs on hosts that it allows.
            items:
              maxLength: 2000
              pattern: ^[^\x00-\x1f]+$
              type: string
            maxItems: 100
            type: array
          - type: 'null'
          default: null
          title: Context Paths
        batch_concurrency:
          anyOf:
          - description: Sub-calls at once.
            maximum: 64
            minimum: 1
            type: integer
          - type: 'null'
          default: null
          title: Batch Concurrency
        tools:
          anyOf:
          - items:
              $ref: '#/components/schemas/ClientTool'
            maxItems: 64
            type: array
          - type: 'null'
          default: null
          title: Tools
        type:
          const: message
          title: Type
          type: string
        text:
          maxLength: 100000
          pattern: \S
          title: Text
          type: string
      required:
      - type
      - text
      title: MessageFrame
      type: object
    Mission:
      properties:
        id:
          type: string
          title: Id
        status:
          type: string
          enum:
          - running
          - waiting
          - completed
          - failed
          - cancelled
          title: Status
        reason:
          anyOf:
          - type: string
          - type: 'null'
          title: Reason
        branch:
          type: string
          title: Branch
        repo:
          type: string
          format: path
          title: Repo
        url:
          anyOf:
          - type: string
          - type: 'null'
          title: Url
        base:
          type: string
          title: Base
        base_branch:
          anyOf:
          - type: string
          - type: 'null'
          title: Base Branch
        created_at:
          type: string
          format: date-time
          title: Created At
        features:
          items:
            $ref: '#/components/schemas/FeatureState'
          type: array
          title: Features
        reviews:
          items:
            $ref: '#/components/schemas/Review'
          type: array
          title: Reviews
          default: []
        questions:
          items:
            $ref: '#/components/schemas/Question'
          type: array
          title: Questions
        decisions:
          items:
            $ref: '#/components/schemas/UserDecision'
          type: array
          title: Decisions
          default: []
        usage:
          $ref: '#/components/schemas/Usage'
        limits:
          $ref: '#/components/schemas/Limits'
          default:
            workers: 4
            attempts: 2
            max_steps: 100
            review_rounds: 2
            max_added_features: 10
        sandbox:
          type: string
          title: Sandbox
          default: local
        agent:
          type: string
          title: Agent
          default: react
        model:
          anyOf:
          - type: string
          - type: 'null'
          title: Model
        api_base:
          anyOf:
          - type: string
          - type: 'null'
          title: Api Base
        context_paths:
          items:
            type: string
            format: path
          type: array
          title: Context Paths
          default: []
        issue:
          anyOf:
          - type: string
          - type: 'null'
          title: Issue
        pull_request:
          anyOf:
          - type: string
          - type: 'null'
          title: Pull Request
        limits_reached:
          items:
            type: string
          type: array
          title: Limits Reached
          default: []
      type: object
      required:
      - id
      - status
      - reason
      - branch
      - repo
      - url
      - base
      - base_branch
      - created_at
      - features
      - reviews
      - questions
      - decisions
      - usage
      - limits
      - sandbox
      - agent
      - model
      - api_base
      - context_paths
      - issue
      - pull_request
      - limits_reached
      title: Mission
    MissionChanged:
      properties:
        kind:
          const: mission
          default: mission
          title: Kind
          type: string
        status:
          enum:
          - running
          - waiting
          - completed
          - failed
          - cancelled
          title: Status
          type: string
        usage:
          $ref: '#/components/schemas/Usage'
          default:
            input_tokens: 0
            output_tokens: 0
            cost: null
        reason:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          title: Reason
      required:
      - kind
      - status
      - usage
      - reason
      title: MissionChanged
      type: object
    MissionPage:
      properties:
        missions:
          items:
            $ref: '#/components/schemas/Mission'
          type: array
          title: Missions
        next:
          anyOf:
          - type: string
          - type: 'null'
          title: Next
          description: The `after` of the next page, if there is one.
      type: object
      required:
      - missions
      - next
      title: MissionPage
    Note:
      properties:
        kind:
          const: note
          default: note
          title: Kind
          type: string
        text:
          title: Text
          type: string
      required:
      - kind
      - text
      title: Note
      type: object
    OfferedTool:
      properties:
        name:
          type: string
          title: Name
        description:
          type: string
          title: Description
        parameters:
          additionalProperties: true
          type: object
          title: Parameters
      type: object
      required:
      - name
      - description
      - parameters
      title: OfferedTool
    OpenPullRequest:
      properties:
        base:
          anyOf:
          - type: string
            maxLength: 250
            pattern: ^[^\x00-\x1f-][^\x00-\x1f]*$
            description: A branch, tag or commit.
          - type: 'null'
          title: Base
          description: 'The branch to merge into. Absent: the one that the mission began on.'
        remote:
          anyOf:
          - type: string
            maxLength: 250
            pattern: ^[^\x00-\x1f-][^\x00-\x1f]*$
            description: A branch, tag or commit.
          - type: 'null'
          title: Remote
          description: 'For a checkout: the name of the remote to push to.'
      additionalProperties: false
      type: object
      title: OpenPullRequest
    Opinion:
      properties:
        summary:
          type: string
          title: Summary
          default: ''
        faults:
          items:
            $ref: '#/components/schemas/Fault'
          type: array
          title: Faults
          default: []
        trials:
          items:
            $ref: '#/components/schemas/Trial'
          type: array
          title: Trials
          default: []
        decisions:
          items:
            $ref: '#/components/schemas/Decision'
          type: array
          title: Decisions
          default: []
        ruling:
          anyOf:
          - type: string
            enum:
            - accept
            - reject
            - defer
          - type: 'null'
          title: Ruling
      type: object
      required:
      - summary
      - faults
      - trials
      - decisions
      - ruling
      title: Opinion
    Proposal:
      properties:
        id:
          type: string
          pattern: ^[A-Za-z0-9][A-Za-z0-9._-]{0,59}$
          title: Id
        description:
          type: string
          pattern: \S
          title: Description
          description: 'Whole in itself: its worker sees no other.'
        needs_test:
          type: boolean
          title: Needs Test
          description: True if a test can show the behaviour that it adds or mends.
          default: false
      type: object
      required:
      - id
      - description
      - needs_test
      title: Proposal
    PullRequest:
      properties:
        url:
          type: string
          title: Url
        number:
          type: integer
          title: Number
        base:
          type: string
          title: Base
        commit:
          type: string
          title: Commit
        created:
          type: boolean
          title: Created
      type: object
      required:
      - url
      - number
      - base
      - commit
      - created
      title: PullRequest
    Question:
      properties:
        id:
          type: string
          title: Id
        feature:
          type: string
          title: Feature
        text:
          type: string
          title: Text
        kind:
          type: string
          enum:
          - question
          - review
          - decision
          title: Kind
          default: question
        findings:
          items:
            $ref: '#/components/schemas/Finding'
          type: array
          title: Findings
          default: []
        diff:
          type: string
          title: Diff
          default: ''
      type: object
      required:
      - id
      - feature
      - text
      - kind
      - findings
      - diff
      title: Question
    ReadyFrame:
      description: The reply to `start`. Events up to `chat.last_event` are history.
      properties:
        type:
          const: ready
          default: ready
          title: Type
          type: string
        chat:
          $ref: '#/components/schemas/Chat'
      required:
      - type
      - chat
      title: ReadyFrame
      type: object
    Replied:
      properties:
        kind:
          const: reply
          default: reply
          title: Kind
          type: string
        step:
          title: Step
          type: integer
        text:
          title: Text
          type: string
        usage:
          $ref: '#/components/schemas/Usage'
      required:
      - kind
      - step
      - text
      - usage
      title: Replied
      type: object
    Reply-Input:
      properties:
        text:
          type: string
          maxLength: 20000
          minLength: 1
          title: Text
          description: 'To a review: accept, or the reason to reject.'
        question:
          anyOf:
          - type: string
            maxLength: 2000
            pattern: ^[^\x00-\x1f]+$
          - type: 'null'
          title: Question
          description: Its id, or its feature's. Needed if several are open.
        accept:
          anyOf:
          - type: boolean
          - type: 'null'
          title: Accept
          description: Decides a review, whatever the text says.
      additionalProperties: false
      type: object
      required:
      - text
      title: Reply
    Reply-Output:
      properties:
        text:
          type: string
          title: Text
          default: ''
        calls:
          items:
            $ref: '#/components/schemas/ToolCall'
          type: array
          title: Calls
          default: []
        fault:
          anyOf:
          - type: string
          - type: 'null'
          title: Fault
        usage:
          $ref: '#/components/schemas/Usage'
          default:
            input_tokens: 0
            output_tokens: 0
        sealed:
          anyOf:
          - additionalProperties: true
            type: object
          - type: 'null'
          title: Sealed
      type: object
      required:
      - text
      - calls
      - fault
      - usage
      - sealed
      title: Reply
    Report:
      properties:
        markdown:
          type: string
          title: Markdown
      type: object
      required:
      - markdown
      title: Report
    Resume:
      properties:
        limits:
          $ref: '#/components/schemas/LimitChanges'
          default: {}
      additionalProperties: false
      type: object
      title: Resume
    Retry:
      properties:
        feature:
          type: string
          maxLength: 2000
          pattern: ^[^\x00-\x1f]+$
          title: Feature
        note:
          type: string
          maxLength: 20000
          title: Note
          default: ''
      additionalProperties: false
      type: object
      required:
      - feature
      title: Retry
    Review:
      properties:
        role:
          type: string
          enum:
          - reviewer
          - tester
          - steward
          - arbiter
          title: Role
        subjects:
          items:
            type: string
          type: array
          title: Subjects
        items:
          items:
            $ref: '#/components/schemas/Item'
          type: array
          title: Items
          default: []
        id:
          type: string
          title: Id
        milestone:
          anyOf:
          - type: string
          - type: 'null'
          title: Milestone
        status:
          type: string
          enum:
          - pending
          - running
          - waiting
          - completed
          - failed
          - blocked
          - cancelled
          title: Status
        reason:
          anyOf:
          - type: string
          - type: 'null'
          title: Reason
        opinion:
          anyOf:
          - $ref: '#/components/schemas/Opinion'
          - type: 'null'
        added:
          items:
            type: string
          type: array
          title: Added
          default: []
      type: object
      required:
      - role
      - subjects
      - items
      - id
      - milestone
      - status
      - reason
      - opinion
      - added
      title: Review
    Sent:
      properties:
        role:
          type: string
          title: Role
        content:
          type: string
          title: Content
      type: object
      required:
      - role
      - content
      title: Sent
    ServerFrame:
      discriminator:
        mapping:
          delta: '#/components/schemas/DeltaFrame'
          error: '#/components/schemas/ErrorFrame'
          event: '#/components/schemas/EventFrame'
          ready: '#/components/schemas/ReadyFrame'
        propertyName: type
      oneOf:
      - $ref: '#/components/schemas/ReadyFrame'
      - $ref: '#/components/schemas/EventFrame'
      - $ref: '#/components/schemas/DeltaFrame'
      - $ref: '#/components/schemas/ErrorFrame'
      title: ServerFrame
    SkillSummary:
      properties:
        name:
          type: string
          title: Name
        description:
          type: string
          title: Description
        kind:
          type: string
          enum:
          - feature
          - refactor
          - any
          title: Kind
        off_limits:
          items:
            type: string
          type: array
          title: Off Limits
      type: object
      required:
      - name
      - description
      - kind
      - off_limits
      title: SkillSummary
    Skills:
      properties:
        skills:
          items:
            $ref: '#/components/schemas/SkillSummary'
          type: array
          title: Skills
      type: object
      required:
      - skills
      title: Skills
    Skip:
      properties:
        feature:
          type: string
          maxLength: 2000
          pattern: ^[^\x00-\x1f]+$
          title: Feature
      additionalProperties: false
      type: object
      required:
      - feature
      title: Skip
    StartFrame:
      additionalProperties: false
      description: The first frame. It begins a chat, or with `chat_id` joins a stored one.
      properties:
        id:
          anyOf:
          - maxLength: 200
            type: string
          - type: 'null'
          default: null
          description: Comes back as `frame_id` if the frame is refused.
          title: Id
        context_paths:
          anyOf:
          - description: Files or folders under the server's root, or URLs on hosts that it allows.
            items:
              maxLength: 2000
              pattern: ^[^\x00-\x1f]+$
              type: string
            maxItems: 100
            type: array
          - type: 'null'
          default: null
          title: Context Paths
        batch_concurrency:
          anyOf:
          - description: Sub-calls at once.
            maximum: 64
            minimum: 1
            type: integer
          - type: 'null'
          default: null
          title: Batch Concurrency
        tools:
          anyOf:
          - items:
              $ref: '#/components/schemas/ClientTool'
            maxItems: 64
            type: array
          - type: 'null'
          default: null
          title: Tools
        type:
          const: start
          title: Type
          type: string
        chat_id:
          anyOf:
          - maxLength: 64
            pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
            type: string
          - type: 'null'
          default: null
          title: Chat Id
        after:
          default: 0
          description: Events up to this id are not sent again.
          maximum: 9007199254740991
          minimum: 0
          title: After
          type: integer
        repo_url:
          anyOf:
          - description: A git URL, or a path under the server's root.
            maxLength: 2000
            pattern: ^[^\x00-\x1f-][^\x00-\x1f]*$
            type: string
          - type: 'null'
          default: null
          description: 'For a new chat. Absent: an empty repository.'
          title: Repo Url
        repo_ref:
          anyOf:
          - description: A branch, tag or commit.
            maxLength: 250
            pattern: ^[^\x00-\x1f-][^\x00-\x1f]*$
            type: string
          - type: 'null'
          default: null
          title: Repo Ref
      required:
      - type
      title: StartFrame
      type: object
    StartFromIssue:
      properties:
        id:
          anyOf:
          - type: string
            maxLength: 64
            pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          - type: 'null'
          title: Id
          description: Names the branch, fleet/ID. The same request with it starts nothing new.
        repo_ref:
          anyOf:
          - type: string
            maxLength: 250
            pattern: ^[^\x00-\x1f-][^\x00-\x1f]*$
            description: A branch, tag or commit.
          - type: 'null'
          title: Repo Ref
        context_paths:
          anyOf:
          - items:
              type: string
              maxLength: 2000
              pattern: ^[^\x00-\x1f]+$
            type: array
            maxItems: 100
            description: Files or folders under the server's root, or URLs on hosts that it allows.
          - type: 'null'
          title: Context Paths
        batch_concurrency:
          anyOf:
          - type: integer
            maximum: 64.0
            minimum: 1.0
            description: Sub-calls at once.
          - type: 'null'
          title: Batch Concurrency
        skill:
          type: string
          maxLength: 2000
          pattern: ^[^\x00-\x1f]+$
          title: Skill
          description: For features that name none.
          default: backend-worker
        limits:
          $ref: '#/components/schemas/LimitChanges'
          default: {}
        issue_url:
          type: string
          maxLength: 2000
          pattern: ^[^\x00-\x1f]+$
          title: Issue Url
          description: An issue on a host that the server allows.
        repo_url:
          anyOf:
          - type: string
            maxLength: 2000
            pattern: ^[^\x00-\x1f-][^\x00-\x1f]*$
            description: A git URL, or a path under the server's root.
          - type: 'null'
          title: Repo Url
          description: 'Absent: the issue''s repository.'
      additionalProperties: false
      type: object
      required:
      - issue_url
      title: StartFromIssue
    StartMission:
      properties:
        id:
          anyOf:
          - type: string
            maxLength: 64
            pattern: ^[A-Za-z0-9](\.?[A-Za-z0-9_-])*$
          - type: 'null'
          title: Id
          description: Names the branch, fleet/ID. The same request with it starts nothing new.
        repo_ref:
          anyOf:
          - type: string
            maxLength: 250
            pattern: ^[^\x00-\x1f-][^\x00-\x1f]*$
            description: A branch, tag or commit.
          - type: 'null'
          title: Repo Ref
        context_paths:
          anyOf:
          - items:
              type: string
              maxLength: 2000
              pattern: ^[^\x00-\x1f]+$
            type: array
            maxItems: 100
            description: Files or folders under the server's root, or URLs on hosts that it allows.
          - type: 'null'
          title: Context Paths
        batch_concurrency:
          anyOf:
          - type: integer
            maximum: 64.0
            minimum: 1.0
            description: Sub-calls at once.
          - type: 'null'
          title: Batch Concurrency
        skill:
          type: string
          maxLength: 2000
          pattern: ^[^\x00-\x1f]+$
          title: Skill
          description: For features that name none.
          default: backend-worker
        limits:
          $ref: '#/components/schemas/LimitChanges'
          default: {}
        repo_url:
          type: string
          maxLength: 2000
          pattern: ^[^\x00-\x1f-][^\x00-\x1f]*$
          title: Repo Url
          description: A git URL, or a path under the server's root.
        features:
          items:
            $ref: '#/components/schemas/FeatureSpec'
          type: array
          maxItems: 10000
          minItems: 1
          title: Features
      additionalProperties: false
      type: object
      required:
      - repo_url
      - features
      title: StartMission
    Steer:
      properties:
        text:
          type: string
          maxLength: 20000
          minLength: 1
          title: Text
        feature:
          anyOf:
          - type: string
            maxLength: 2000
            pattern: ^[^\x00-\x1f]+$
          - type: 'null'
          title: Feature
          description: 'The feature whose workers it is for. Absent: all.'
      additionalProperties: false
      type: object
      required:
      - text
      title: Steer
    StepRecord:
      properties:
        text:
          type: string
          title: Text
        calls:
          items:
            $ref: '#/components/schemas/ToolCall'
          type: array
          title: Calls
        fault:
          anyOf:
          - type: string
          - type: 'null'
          title: Fault
        usage:
          $ref: '#/components/schemas/Usage'
        results:
          items:
            type: string
          type: array
          title: Results
        note:
          type: string
          title: Note
      type: object
      required:
      - text
      - calls
      - fault
      - usage
      - results
      - note
      title: StepRecord
    Sync:
      properties:
        limits:
          $ref: '#/components/schemas/LimitChanges'
          default: {}
        onto:
          anyOf:
          - type: string
            maxLength: 250
            pattern: ^[^\x00-\x1f-][^\x00-\x1f]*$
            description: A branch, tag or commit.
          - type: 'null'
          title: Onto
          description: 'Absent: the branch that the mission began on.'
      additionalProperties: false
      type: object
      title: Sync
    ToolCall:
      properties:
        id:
          type: string
          title: Id
        name:
          type: string
          title: Name
        args:
          additionalProperties: true
          type: object
          title: Args
      type: object
      required:
      - id
      - name
      - args
      title: ToolCall
    ToolCalled:
      properties:
        kind:
          const: tool_call
          default: tool_call
          title: Kind
          type: string
        step:
          title: Step
          type: integer
        tool:
          title: Tool
          type: string
        args:
          additionalProperties: true
          title: Args
          type: object
      required:
      - kind
      - step
      - tool
      - args
      title: ToolCalled
      type: object
    ToolResultFrame:
      additionalProperties: false
      properties:
        id:
          anyOf:
          - maxLength: 200
            type: string
          - type: 'null'
          default: null
          description: Comes back as `frame_id` if the frame is refused.
          title: Id
        type:
          const: tool_result
          title: Type
          type: string
        tool_call_id:
          maxLength: 2000
          title: Tool Call Id
          type: string
        result:
          title: Result
        is_error:
          default: false
          title: Is Error
          type: boolean
      required:
      - type
      - tool_call_id
      - result
      title: ToolResultFrame
      type: object
    ToolReturned:
      properties:
        kind:
          const: tool_result
          default: tool_result
          title: Kind
          type: string
        step:
          title: Step
          type: integer
        tool:
          title: Tool
          type: string
        output:
          title: Output
          type: string
      required:
      - kind
      - step
      - tool
      - output
      title: ToolReturned
      type: object
    Transcript:
      properties:
        mission:
          type: string
          title: Mission
        features:
          items:
            $ref: '#/components/schemas/FeatureRecord'
          type: array
          title: Features
      type: object
      required:
      - mission
      - features
      title: Transcript
    Trial:
      properties:
        item:
          type: string
          title: Item
          description: Its id.
        result:
          type: string
          enum:
          - passed
          - failed
          - untested
          title: Result
        command:
          type: string
          title: Command
          description: The bash command that shows it, exactly as you ran it.
          default: ''
        observed:
          type: string
          minLength: 1
          title: Observed
          description: What you saw, or why it could not be tried.
      type: object
      required:
      - item
      - result
      - command
      - observed
      title: Trial
    TurnEnded:
      properties:
        kind:
          const: turn_ended
          default: turn_ended
          title: Kind
          type: string
        status:
          enum:
          - completed
          - waiting
          - interrupted
          - failed
          title: Status
          type: string
        response:
          default: ''
          title: Response
          type: string
        pending_tool_call_id:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          title: Pending Tool Call Id
        pending_tool_call:
          anyOf:
          - $ref: '#/components/schemas/ToolCall'
          - type: 'null'
          default: null
        reason:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          title: Reason
        usage:
          $ref: '#/components/schemas/Usage'
          default:
            input_tokens: 0
            output_tokens: 0
            cost: null
      required:
      - kind
      - status
      - response
      - pending_tool_call_id
      - pending_tool_call
      - reason
      - usage
      title: TurnEnded
      type: object
    Usage:
      properties:
        input_tokens:
          type: integer
          title: Input Tokens
          default: 0
        output_tokens:
          type: integer
          title: Output Tokens
          default: 0
        cost:
          anyOf:
          - type: number
          - type: 'null'
          title: Cost
      type: object
      required:
      - input_tokens
      - output_tokens
      - cost
      title: Usage
    UserDecision:
      properties:
        kind:
          type: string
          enum:
          - message
          - answer
          - acceptance
          - rejection
          - note
          - skip
          - amendment
          title: Kind
        features:
          items:
            type: string
          type: array
          title: Features
          default: []
        text:
          type: string
          title: Text
          default: ''
        question:
          type: string
          title: Question
          default: ''
      type: object
      required:
      - kind
      - features
      - text
      - question
      title: UserDecision
      description: Something that the user said or chose during a mission. It is part of the spec from then on.
    UserSaid:
      properties:
        kind:
          const: message
          default: message
          title: Kind
          type: string
        text:
          title: Text
          type: string
      required:
      - kind
      - text
      title: UserSaid
      type: object
    Verdict:
      properties:
        verdict:
          type: string
          enum:
          - accepted
          - needs-review
          - rejected
          - error
          title: Verdict
        findings:
          items:
            $ref: '#/components/schemas/Finding'
          type: array
          title: Findings
          default: []
        depth:
          type: string
          enum:
          - test-by-test
          - exit-code
          - none
          title: Depth
          default: none
        runners:
          items:
            type: string
          type: array
          title: Runners
          default: []
        tests_passed:
          anyOf:
          - type: integer
          - type: 'null'
          title: Tests Passed
        tests_total:
          anyOf:
          - type: integer
          - type: 'null'
          title: Tests Total
      type: object
      required:
      - verdict
      - findings
      - depth
      - runners
      - tests_passed
      - tests_total
      title: Verdict
    Verification:
      properties:
        commandsRun:
          items:
            $ref: '#/components/schemas/CommandRun'
          type: array
          title: Commandsrun
          default: []
        interactiveChecks:
          items:
            $ref: '#/components/schemas/InteractiveCheck'
          type: array
          title: Interactivechecks
          default: []
      additionalProperties: true
      type: object
      required:
      - commandsRun
      - interactiveChecks
      title: Verification
    Verify:
      properties:
        repo_url:
          type: string
          maxLength: 2000
          pattern: ^[^\x00-\x1f-][^\x00-\x1f]*$
          title: Repo Url
          description: A git URL, or a path under the server's root.
        base:
          anyOf:
          - type: string
            maxLength: 250
            pattern: ^[^\x00-\x1f-][^\x00-\x1f]*$
            description: A branch, tag or commit.
          - type: 'null'
          title: Base
        head:
          anyOf:
          - type: string
            maxLength: 250
            pattern: ^[^\x00-\x1f-][^\x00-\x1f]*$
            description: A branch, tag or commit.
          - type: 'null'
          title: Head
          description: 'Absent: the working tree.'
        feature:
          anyOf:
          - $ref: '#/components/schemas/FeatureSpec'
          - type: 'null'
        handoff:
          anyOf:
          - additionalProperties: true
            type: object
          - type: 'null'
          title: Handoff
          description: As in docs/handoff.schema.json.
        coverage:
          type: boolean
          title: Coverage
          default: false
      additionalProperties: false
      type: object
      required:
      - repo_url
      title: Verify
    VerifyFrame:
      additionalProperties: false
      properties:
        id:
          anyOf:
          - maxLength: 200
            type: string
          - type: 'null'
          default: null
          description: Comes back as `frame_id` if the frame is refused.
          title: Id
        type:
          const: verify
          title: Type
          type: string
      required:
      - type
      title: VerifyFrame
      type: object
    VolumeFile:
      properties:
        path:
          type: string
          title: Path
        size:
          type: integer
          title: Size
      type: object
      required:
      - path
      - size
      title: VolumeFile
    Volumes:
      properties:
        volumes:
          items:
            type: string
          type: array
          title: Volumes
      type: object
      required:
      - volumes
      title: Volumes
  securitySchemes:
    token:
      type: http
      scheme: bearer
  responses:
    '400':
      description: It is well formed, and cannot be done.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Error'
    '401':
      description: The token is missing or wrong.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Error'
    '403':
      description: The Host, the Origin or a path is not allowed.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Error'
    '404':
      description: What it names does not exist.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Error'
    '409':
      description: It cannot be done in the present state.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Error'
    '413':
      description: The body is too large.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Error'
    '422':
      description: It does not fit the schema.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Error'
    '429':
      description: A limit on rate, or on work at once, is reached.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Error'
    '503':
      description: The database or the disk has failed.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Error'
security:
- token: []
x-websockets:
  /api/v1/ws/chat:
    description: Chat. The handshake carries the token, and each frame is one JSON object.
    send:
      $ref: '#/components/schemas/ClientFrame'
    receive:
      $ref: '#/components/schemas/ServerFrame'
